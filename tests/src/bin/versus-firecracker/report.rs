//! The table of results.

use crate::measure::Sample;

enum Target {
    /// No more than this share of Firecracker's.
    Ratio(f64),
    AtMost(f64),
}

struct Row {
    title: &'static str,
    figure: fn(&Sample) -> f64,
    decimals: usize,
    target: Target,
}

const ROWS: [Row; 4] = [
    Row {
        title: "Process start to init, ms",
        figure: |s| s.boot_ms,
        decimals: 0,
        target: Target::Ratio(1.0),
    },
    Row {
        title: "Process start to first output after a restore, ms",
        figure: |s| s.restore_ms,
        decimals: 0,
        target: Target::Ratio(0.7),
    },
    Row {
        title: "The monitor's own memory, MiB",
        figure: |s| s.own_mib,
        decimals: 2,
        target: Target::AtMost(3.0),
    },
    Row {
        title: "An idle restored VM's private memory, MiB",
        figure: |s| s.private_mib,
        decimals: 2,
        target: Target::AtMost(15.0),
    },
];

/// Prints rung's samples against Firecracker's, and says whether every target is met.
pub fn print(samples: &[Vec<Sample>; 2]) -> bool {
    println!("Emulated: the median and range of {} rounds in the lab.\n", samples[0].len());
    println!("| Measure | rung | Firecracker | Ratio | Target |\n|---|---|---|---|---|");
    let mut all_met = true;
    for Row { title, figure, decimals, target } in ROWS {
        let [ours, theirs] = samples.each_ref().map(|all| spread(all.iter().map(figure).collect()));
        let ratio = ours[1] / theirs[1];
        let (target, met) = match target {
            Target::Ratio(most) => (format!("{most:.1}×"), ratio <= most),
            Target::AtMost(limit) => (limit.to_string(), ours[1] <= limit),
        };
        let [ours, theirs] = [ours, theirs].map(|[least, median, most]| {
            format!("{median:.decimals$} ({least:.decimals$} to {most:.decimals$})")
        });
        let verdict = if met { "met" } else { "missed" };
        println!("| {title} | {ours} | {theirs} | {ratio:.2}× | {target}: {verdict} |");
        all_met &= met;
    }
    all_met
}

/// The least, the median and the most of at least one value.
fn spread(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    [values[0], values[last / 2].midpoint(values[last.div_ceil(2)]), values[last]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_is_between_the_middle_two() {
        assert_eq!(spread(vec![9.0, 1.0, 2.0]), [1.0, 2.0, 9.0]);
        assert_eq!(spread(vec![9.0, 1.0, 2.0, 4.0]), [1.0, 3.0, 9.0]);
    }
}
