//! A session whose code calls one of the host's functions.

use std::pin::Pin;
use std::sync::Arc;

use rung_scheduler::{
    Cell, Job, Scheduler, Script, ToolCall, ToolHandler, ToolResult, Tools, Work,
};

struct Prices;

impl ToolHandler for Prices {
    fn call(&self, call: ToolCall) -> Pin<Box<dyn Future<Output = ToolResult> + Send>> {
        Box::pin(async move {
            let price = match serde_json::from_str::<[&str; 1]>(call.args.get()) {
                Ok(["tea"]) => 2.5,
                _ => return Err("only tea has a price".into()),
            };
            serde_json::value::to_raw_value(&price).map_err(|why| why.to_string())
        })
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Workers and monitors are copies of this program.
    rung_scheduler::child_main();
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut job = Job::new(Work::Python(Script::inline("")));
        job.tools = Some(Tools { names: vec!["price".into()], handler: Arc::new(Prices) });
        job.wants_value = true;
        let mut session = Scheduler::from_env()?.session(job, Box::pin(tokio::io::empty()))?;
        for source in ["cups = 4", "cups * price('tea')", "price('cake')"] {
            let outcome = session.run(&Cell::new(source), &mut drop).await;
            let error = outcome.error.map(|error| error.message);
            println!("{source} -> {}", outcome.value.or(error).unwrap_or_default());
        }
        Ok(())
    })
}
