//! An interpreter is two modules: its code, which imports a memory, and that memory's contents.
//!
//! Compiling the code takes a minute and compiling a memory takes no time, so a new snapshot is
//! cheap, and all the snapshots of one engine share its code.

use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{
    ConstExpr, DataSection, ExportKind, ExportSection, ImportSection, MemorySection, MemoryType,
    Module, RawSection,
};
use wasmparser::{DataKind, Operator, Parser, Payload};
use wasmtime::{Result, bail, ensure, format_err};

use crate::PrepareError;

/// What both modules call the memory.
pub const MEMORY: &str = "memory";
pub const PAGE: usize = 64 << 10;

/// A module that clang has linked, in two parts.
pub struct SplitModule {
    /// The module without its data. It imports its memory.
    pub code: Vec<u8>,
    /// The contents that the memory starts with.
    pub memory: Vec<u8>,
}

/// Separates the code of a linked module from the memory that it starts with.
pub fn split(wasm: &[u8]) -> std::result::Result<SplitModule, PrepareError> {
    Ok(separate(wasm)?)
}

fn separate(wasm: &[u8]) -> Result<SplitModule> {
    let payloads = Parser::new(0).parse_all(wasm).collect::<Result<Vec<_>, _>>()?;
    let first_memory = payloads.iter().find_map(|payload| match payload {
        Payload::MemorySection(memories) => memories.clone().into_iter().next(),
        _ => None,
    });
    let pages = first_memory.ok_or_else(|| format_err!("the engine has no memory"))??.initial;
    let mut code = Module::new();
    let mut image = vec![0; usize::try_from(pages)? * PAGE];
    for payload in payloads {
        let section = payload.as_section();
        match payload {
            Payload::ImportSection(given) => {
                let mut imports = ImportSection::new();
                RoundtripReencoder.parse_import_section(&mut imports, given)?;
                code.section(imports.import("snapshot", MEMORY, memory_of(pages)));
                continue;
            }
            Payload::MemorySection(_) | Payload::DataCountSection { .. } => continue,
            // Each new worker would read the functions' names. A profiler needs this line gone.
            Payload::CustomSection(custom) if custom.name() == "name" => continue,
            Payload::DataSection(segments) => {
                segments.into_iter().try_for_each(|segment| place(&segment?, &mut image))?;
                continue;
            }
            // The stack pointer is back where it began after each call, so no snapshot keeps it.
            Payload::GlobalSection(globals) => {
                let mutable = globals.into_iter().flatten().filter(|global| global.ty.mutable);
                ensure!(mutable.count() <= 1, "the engine has state outside its memory");
            }
            _ => {}
        }
        if let Some((id, range)) = section {
            code.section(&RawSection { id, data: &wasm[range] });
        }
    }
    Ok(SplitModule { code: code.finish(), memory: image })
}

fn place(segment: &wasmparser::Data<'_>, image: &mut [u8]) -> Result<()> {
    let DataKind::Active { offset_expr, .. } = &segment.kind else {
        bail!("the engine has passive data");
    };
    let Operator::I32Const { value } = offset_expr.get_operators_reader().read()? else {
        bail!("the engine has data at no fixed place");
    };
    let rest = image.get_mut(value.cast_unsigned() as usize..).unwrap_or_default();
    rest.get_mut(..segment.data.len())
        .ok_or_else(|| format_err!("the engine has data outside its memory"))?
        .copy_from_slice(segment.data);
    Ok(())
}

/// Returns a module that has nothing but a memory, which starts as `image`.
pub fn memory_module(image: &[u8]) -> Result<Vec<u8>> {
    ensure!(image.len().is_multiple_of(PAGE), "a snapshot is not whole pages");
    let start = image.iter().position(|byte| *byte != 0).unwrap_or(0);
    let end = image.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let offset = ConstExpr::i32_const(u32::try_from(start)?.cast_signed());
    let mut module = Module::new();
    module.section(MemorySection::new().memory(memory_of((image.len() / PAGE) as u64)));
    module.section(ExportSection::new().export(MEMORY, ExportKind::Memory, 0));
    module.section(DataSection::new().active(0, &offset, image[start..end].iter().copied()));
    Ok(module.finish())
}

fn memory_of(minimum: u64) -> MemoryType {
    MemoryType { minimum, maximum: None, memory64: false, shared: false, page_size_log2: None }
}
