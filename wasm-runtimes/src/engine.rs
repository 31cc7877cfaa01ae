//! wasmtime's settings, which the compiler and the worker must share.

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

/// The native stack of wasm code. CPython's own recursion limits are meant to be met first.
const WASM_STACK: usize = 32 << 20;
/// The native stack that host calls get, below the wasm code's.
const HOST_STACK: usize = 1 << 20;
/// The functions whose address an engine takes.
const TABLE: usize = 100_000;
/// The native stack of one of the shell's programs.
pub const PROGRAM_STACK: usize = 2 << 20;
/// The functions whose address such a program takes.
const PROGRAM_TABLE: usize = 8192;
/// The memories that are kept mapped, each for the program that had it last.
const WARM_PROGRAMS: u32 = 24;
/// The bytes of a program's native stack that stay mapped for the next.
const WARM_STACK: usize = 32 << 10;

/// Returns the settings that compiled code depends on.
pub fn config() -> wasmtime::Result<Config> {
    let mut config = Config::new();
    // One of two levels, and not this very processor, so that a cache can move between hosts.
    config.target("x86_64-unknown-linux-gnu")?;
    let modern = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("lzcnt");
    // SAFETY: these only choose instructions, and wasmtime refuses to load code that the host's
    // processor cannot run.
    unsafe { config.cranelift_flag_enable(if modern { "x86-64-v3" } else { "x86-64-v2" }) };
    config
        .epoch_interruption(true)
        // C++ exceptions and `longjmp` in the data pack. They are all that a GC heap ever holds.
        .wasm_exceptions(true)
        .wasm_gc(false)
        .max_wasm_stack(WASM_STACK)
        .async_stack_size(WASM_STACK + HOST_STACK)
        // A trap's backtrace is never shown, and these tables cost time at each load.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    Ok(config)
}

/// Returns an engine that can hold `capacity` instances at once, and reuses their memory.
pub fn pooled(capacity: u32) -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(2 * capacity)
        // A GC heap takes a memory's slot.
        .total_memories(2 * capacity)
        .total_gc_heaps(capacity)
        .total_tables(capacity)
        .total_stacks(capacity)
        .table_elements(TABLE)
        .table_keep_resident(TABLE * size_of::<usize>());
    keep_written_pages(&mut pool, 4 << 20);
    Engine::new(config()?.allocation_strategy(pool))
}

/// Returns an engine that can hold `capacity` instances of the shell's programs at once.
pub fn for_programs(capacity: u32) -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(capacity)
        .total_memories(capacity)
        .total_gc_heaps(0)
        .total_tables(capacity)
        .total_stacks(capacity)
        .table_elements(PROGRAM_TABLE)
        .table_keep_resident(PROGRAM_TABLE * size_of::<usize>())
        .async_stack_keep_resident(WARM_STACK)
        .max_unused_warm_slots(WARM_PROGRAMS);
    keep_written_pages(&mut pool, 1 << 20);
    let mut config = config()?;
    config.max_wasm_stack(PROGRAM_STACK).async_stack_size(PROGRAM_STACK + HOST_STACK);
    // Only this makes the pool give back the pages of a deep recursion.
    config.async_stack_zeroing(true);
    Engine::new(config.allocation_strategy(pool))
}

/// Where the kernel can list the pages that an instance wrote, rewriting `bytes` of those is cheaper
/// than letting the next one fault them in. Elsewhere that would rewrite pages that are clean.
fn keep_written_pages(pool: &mut PoolingAllocationConfig, bytes: usize) {
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(bytes);
    }
}
