use std::sync::atomic::AtomicBool;

use tokio::sync::mpsc;

use super::*;

type Log = Arc<Mutex<String>>;
type Body = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Runs the tasks until all have ended.
async fn run_all(scheduler: &Scheduler, tasks: Vec<Body>, awaits_file: impl Fn() -> bool) {
    let (running, mut all_ended) = mpsc::channel::<()>(1);
    for task in tasks {
        let running = running.clone();
        scheduler.spawn(Arc::default(), async move {
            task.await;
            drop(running);
            Ok(())
        });
    }
    drop(running);
    scheduler.run(all_ended.recv(), awaits_file).await.unwrap();
}

/// A task that uses up `turns` ticks, and notes its name in each.
fn busy(name: char, turns: usize, ticks: &Ticks, log: &Log) -> Body {
    let (ticks, log) = (ticks.clone(), log.clone());
    Box::pin(async move {
        for _ in 0..turns {
            log.lock().push(name);
            ticks.advance();
            pass().await;
        }
    })
}

#[tokio::test]
async fn a_job_of_many_tasks_gets_no_more_turns_than_a_job_of_one() {
    let ticks = Ticks::default();
    let log = Log::default();
    let many = (0..20).map(|_| busy('m', 5, &ticks, &log)).collect();
    let jobs = [many, vec![busy('1', 100, &ticks, &log)]].map(|tasks| {
        let scheduler = Scheduler::new(ticks.clone());
        tokio::spawn(async move { run_all(&scheduler, tasks, || false).await })
    });
    for job in jobs {
        job.await.unwrap();
    }
    let log = log.lock();
    assert_eq!(log.len(), 200);
    assert!(!log.contains("mmm"), "{log}");
}

#[tokio::test]
async fn neither_a_tick_nor_a_file_request_changes_the_order() {
    let ticks = Ticks::default();
    let log = Log::default();
    let scheduler = Arc::new(Scheduler::new(ticks.clone()));
    let awaits_file = Arc::new(AtomicBool::new(false));
    let deferring = {
        let (scheduler, rest) = (scheduler.clone(), busy('d', 1, &ticks, &log));
        async move {
            scheduler.let_others_run().await;
            rest.await;
        }
    };
    let reading = {
        let (awaits_file, rest) = (awaits_file.clone(), busy('r', 2, &ticks, &log));
        async move {
            awaits_file.store(true, Relaxed);
            tokio::time::sleep(Duration::from_millis(5)).await;
            awaits_file.store(false, Relaxed);
            rest.await;
        }
    };
    let tasks: Vec<Body> = vec![Box::pin(deferring), Box::pin(reading), busy('b', 2, &ticks, &log)];
    run_all(&scheduler, tasks, || awaits_file.load(Relaxed)).await;
    assert_eq!(*log.lock(), "rrbbd");
}

#[tokio::test]
async fn a_task_that_never_blocks_holds_up_no_other_for_good() {
    let scheduler = Scheduler::new(Ticks::default());
    scheduler.spawn(Arc::default(), async {
        loop {
            pass().await;
        }
    });
    scheduler.run(scheduler.let_others_run(), || false).await.unwrap();
    assert!(scheduler.cpu() >= SLICE);
}

#[tokio::test]
async fn a_task_that_fails_ends_the_others() {
    let scheduler = Scheduler::new(Ticks::default());
    let held = Arc::new(());
    let copy = held.clone();
    scheduler.spawn(Arc::default(), async move {
        let _copy = copy;
        std::future::pending().await
    });
    scheduler.spawn(Arc::default(), async { Err(Error::unsupported("this")) });
    let result = scheduler.run(std::future::pending::<()>(), || false).await;
    assert!(matches!(result, Err(Error::Climb(_))));
    assert_eq!(Arc::strong_count(&held), 1);
}
