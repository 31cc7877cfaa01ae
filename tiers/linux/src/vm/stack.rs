//! Stacks: the sets of heavy Python libraries that a snapshot has imported, and choosing one for a job.
//!
//! `guest/python/rung_stack` loads a stack, and hides it until the job imports it.

use std::fmt;

use rung_tiers::{ByteSize, JobSettings, Template};
use rung_wire::layout::needs_new_python;

/// The memory that a machine has for a stack, beside its job's.
const ROOM: ByteSize = ByteSize::mib(256);
/// Under a lower limit the imports themselves may not fit, and the job should find that out.
const LEAST_JOB_MEMORY: ByteSize = ByteSize::mib(256);

/// A set of libraries, with all that they import.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stack(u8);

/// The libraries, in the order of their bits and of their loading. Each has the rough share of time
/// that its own import takes.
const LIBRARIES: [(&str, u32); 6] =
    [("numpy", 1), ("pandas", 3), ("matplotlib", 3), ("scipy", 5), ("sklearn", 2), ("seaborn", 1)];

impl Stack {
    pub const NONE: Self = Self(0);
    const NUMPY: Self = Self(1);
    const PANDAS: Self = Self(1 << 1).with(Self::NUMPY);
    const MATPLOTLIB: Self = Self(1 << 2).with(Self::NUMPY);
    const SCIPY: Self = Self(1 << 3).with(Self::NUMPY);
    const SKLEARN: Self = Self(1 << 4).with(Self::SCIPY);
    const SEABORN: Self = Self::ONLY_SEABORN.with(Self::SCIPY).with(Self::CHARTS);
    const ONLY_SEABORN: Self = Self(1 << 5);
    const CHARTS: Self = Self::PANDAS.with(Self::MATPLOTLIB);

    /// The stacks that set-up makes, each from the one before it.
    pub const USUAL: [Self; 3] = [Self::NUMPY, Self::PANDAS, Self::CHARTS];

    /// Returns the least stack that has what the top-level `modules` import.
    pub fn for_imports(modules: &[String]) -> Self {
        let of_module = |module: &String| match module.as_str() {
            "numpy" => Self::NUMPY,
            "pandas" => Self::PANDAS,
            "matplotlib" | "mpl_toolkits" | "pylab" => Self::MATPLOTLIB,
            "scipy" => Self::SCIPY,
            "sklearn" => Self::SKLEARN,
            "seaborn" => Self::SEABORN,
            "statsmodels" => Self::SCIPY.with(Self::PANDAS),
            _ => Self::NONE,
        };
        modules.iter().map(of_module).fold(Self::NONE, Self::with)
    }

    /// Returns the least stack for a job on `template`, or none if its Python will be a new one.
    pub fn for_job(settings: &JobSettings, template: &Template) -> Self {
        let policy = &settings.policy;
        // The audit log's trace begins with a new process.
        let starts_anew =
            settings.audit.is_some() || policy.env.keys().any(|name| needs_new_python(name));
        if starts_anew || Self::room(policy.memory, template).0 == 0 {
            return Self::NONE;
        }
        Self::for_imports(&settings.expected_imports)
    }

    /// Returns the memory for a stack in a machine whose job has `memory`. It is the same whatever
    /// the stack, so that one snapshot can be made from another.
    pub fn room(memory: ByteSize, template: &Template) -> ByteSize {
        let blueprint = &template.info.blueprint;
        let has_own_python = blueprint.base.is_some() || !blueprint.preload.is_empty();
        if has_own_python || memory < LEAST_JOB_MEMORY { ByteSize(0) } else { ROOM }
    }

    /// Returns the stack to give a job that wants this one, given those that have been `made`: the
    /// smallest that covers it, or else the one that is quickest to make from any of them.
    pub fn choose(self, made: &[Self]) -> Self {
        let usable = made.iter().copied().filter(|stack| self.can_hide(*stack));
        if let Some(cover) = usable.clone().filter(|it| it.covers(self)).min_by_key(|it| it.cost())
        {
            return cover;
        }
        // Of equals the largest, so that few stacks come to cover all.
        let base = usable.max_by_key(|base| (Self(base.0 & self.0).cost(), base.cost()));
        base.map_or(self, |base| base.with(self))
    }

    /// Returns every stack but the empty one.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..1 << LIBRARIES.len()).map(Self).filter(|stack| {
            let names: Vec<String> = stack.libraries().map(Into::into).collect();
            Self::for_imports(&names) == *stack
        })
    }

    /// Returns the stacks from which this one can be made, the quickest first.
    pub fn bases(self) -> Vec<Self> {
        let mut bases: Vec<Self> = Self::all().chain([Self::NONE]).collect();
        bases.retain(|base| *base != self && self.covers(*base));
        bases.sort_by_key(|base| self.cost() - base.cost());
        bases
    }

    /// Returns the libraries' names, in the order of their loading.
    pub fn libraries(self) -> impl Iterator<Item = &'static str> {
        self.rows().map(|(name, _)| name)
    }

    const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn covers(self, other: Self) -> bool {
        self.with(other) == self
    }

    /// Whether a job that wants this stack could not tell `other` from it. seaborn adds its colour
    /// maps to matplotlib's.
    fn can_hide(self, other: Self) -> bool {
        self.covers(Self::ONLY_SEABORN) || !other.covers(Self::ONLY_SEABORN)
    }

    fn cost(self) -> u32 {
        self.rows().map(|(_, cost)| cost).sum()
    }

    fn rows(self) -> impl Iterator<Item = (&'static str, u32)> {
        let numbered = LIBRARIES.into_iter().enumerate();
        numbered.filter(move |(bit, _)| self.0 & (1 << bit) != 0).map(|(_, row)| row)
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.libraries().collect::<Vec<_>>().join("+"))
    }
}

#[cfg(test)]
mod tests {
    use rung_tiers::{Bundle, TemplateInfo};

    use super::*;

    fn stack(modules: &str) -> Stack {
        Stack::for_imports(&modules.split(' ').map(Into::into).collect::<Vec<_>>())
    }

    #[test]
    fn a_job_gets_the_smallest_stack_that_covers_it() {
        for (imports, expected) in [
            ("numpy json", "numpy"),
            ("pandas", "numpy+pandas"),
            ("pylab", "numpy+pandas+matplotlib"),
        ] {
            assert_eq!(format!("{:?}", stack(imports).choose(&Stack::USUAL)), expected);
        }
    }

    #[test]
    fn a_missing_stack_adds_only_what_the_job_imports_to_one_that_is_there() {
        assert_eq!(stack("matplotlib").choose(&[]), stack("matplotlib"));
        assert_eq!(stack("scipy").choose(&Stack::USUAL), stack("pandas matplotlib scipy"));
        let made = [stack("pandas matplotlib"), stack("scipy")];
        assert_eq!(stack("sklearn").choose(&made), stack("sklearn"));
        assert_eq!(stack("sklearn").bases()[0], stack("scipy"));
        assert_eq!(stack("numpy").bases(), [Stack::NONE]);
    }

    #[test]
    fn only_a_job_that_imports_seaborn_gets_it() {
        let made = [stack("seaborn")];
        assert_eq!(stack("matplotlib").choose(&made), stack("matplotlib"));
        assert_eq!(stack("seaborn sklearn").choose(&made), stack("seaborn sklearn"));
    }

    #[test]
    fn a_job_whose_python_starts_anew_gets_none() {
        let info = TemplateInfo::default();
        let image = Template { disks: Vec::new(), info, bundle: Bundle::default() };
        let mut usual = JobSettings::default();
        usual.expected_imports = vec!["pandas".into()];
        assert_eq!(Stack::for_job(&usual, &image), Stack::PANDAS);

        let mut small = usual.clone();
        small.policy.memory = ByteSize::mib(128);
        assert_eq!(Stack::for_job(&small, &image), Stack::NONE);
        let mut threaded = usual.clone();
        threaded.policy.env.insert("OMP_NUM_THREADS".into(), "2".into());
        assert_eq!(Stack::for_job(&threaded, &image), Stack::NONE);
        let mut preloading = image.clone();
        preloading.info.blueprint.preload = vec!["pandas".into()];
        assert_eq!(Stack::for_job(&usual, &preloading), Stack::NONE);
    }
}
