//! Makes long `memory.fill` and `memory.copy` instructions yield.
//!
//! wasmtime runs each as one call, however long, and a worker's sandboxes share one thread. So each
//! becomes a call of a function that does it in pieces, between which the epoch is checked.

use wasm_encoder::{BlockType, Encode, Function, Module, RawSection};
use wasmparser::{BinaryReader, FunctionBody, Operator, Parser, Payload, TypeRef};
use wasmtime::Result;

/// The bytes of one piece, which takes a few milliseconds if its pages are new.
const PIECE: i32 = 1 << 20;
/// `(func (param i32 i32 i32))`
const SIGNATURE: [u8; 6] = [0x60, 3, 0x7f, 0x7f, 0x7f, 0];
/// The parameters of both instructions. A fill's second is its byte.
const TO: u32 = 0;
const FROM: u32 = 1;
const LENGTH: u32 = 2;

/// Returns the module with two more functions that its fills and copies go through.
pub fn in_pieces(wasm: &[u8]) -> Result<Vec<u8>> {
    let mut module = Module::new();
    let mut signature = 0;
    let mut fill = 0;
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else { continue };
        let section = &wasm[range];
        let data = match payload {
            Payload::TypeSection(types) => {
                signature = types.count();
                appended(section, 1, &SIGNATURE)?
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    fill += u32::from(matches!(import?.ty, TypeRef::Func(_)));
                }
                section.into()
            }
            Payload::FunctionSection(functions) => {
                fill += functions.count();
                appended(section, 2, &encoded(&signature).repeat(2))?
            }
            Payload::CodeSectionStart { .. } => code_section(section, fill)?,
            _ => section.into(),
        };
        module.section(&RawSection { id, data: &data });
    }
    Ok(module.finish())
}

fn encoded(item: &impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    item.encode(&mut bytes);
    bytes
}

/// A section's contents, with `count` more entries.
fn appended(section: &[u8], count: u32, entries: &[u8]) -> Result<Vec<u8>> {
    let mut reader = BinaryReader::new(section, 0);
    let total = encoded(&(reader.read_var_u32()? + count));
    Ok([&total, &section[reader.current_position()..], entries].concat())
}

/// `fill` is the index that the first new function gets.
fn code_section(section: &[u8], fill: u32) -> Result<Vec<u8>> {
    let mut reader = BinaryReader::new(section, 0);
    let count = reader.read_var_u32()?;
    let mut data = encoded(&(count + 2));
    for _ in 0..count {
        let length = reader.read_var_u32()?;
        with_calls(reader.read_bytes(length as usize)?, fill)?.as_slice().encode(&mut data);
    }
    fill_function().encode(&mut data);
    copy_function().encode(&mut data);
    Ok(data)
}

/// A function's body, with a call for each fill or copy whose length is not a small constant.
fn with_calls(body: &[u8], fill: u32) -> Result<Vec<u8>> {
    let mut operators = FunctionBody::new(BinaryReader::new(body, 0)).get_operators_reader()?;
    let mut changed = Vec::with_capacity(body.len());
    let mut copied = 0;
    let mut is_short = false;
    while !operators.eof() {
        let (operator, start) = operators.read_with_offset()?;
        let callee = match operator {
            Operator::MemoryFill { .. } if !is_short => Some(fill),
            Operator::MemoryCopy { .. } if !is_short => Some(fill + 1),
            _ => None,
        };
        if let Some(callee) = callee {
            changed.extend(&body[copied..start]);
            wasm_encoder::Instruction::Call(callee).encode(&mut changed);
            copied = operators.original_position();
        }
        is_short = matches!(operator, Operator::I32Const { value: 0..=PIECE });
    }
    changed.extend(&body[copied..]);
    Ok(changed)
}

fn fill_function() -> Function {
    let mut function = Function::new([]);
    let mut code = function.instructions();
    code.local_get(LENGTH).i32_const(PIECE).i32_gt_u().if_(BlockType::Empty);
    code.loop_(BlockType::Empty);
    code.local_get(TO).local_get(FROM).i32_const(PIECE).memory_fill(0);
    code.local_get(TO).i32_const(PIECE).i32_add().local_set(TO);
    code.local_get(LENGTH).i32_const(PIECE).i32_sub().local_tee(LENGTH);
    code.i32_const(PIECE).i32_gt_u().br_if(0).end().end();
    code.local_get(TO).local_get(FROM).local_get(LENGTH).memory_fill(0).end();
    function
}

fn copy_function() -> Function {
    let mut function = Function::new([]);
    let mut code = function.instructions();
    code.local_get(LENGTH).i32_const(PIECE).i32_gt_u().if_(BlockType::Empty);
    code.loop_(BlockType::Empty);
    code.local_get(LENGTH).i32_const(PIECE).i32_sub().local_set(LENGTH);
    // The two ranges may overlap, so a copy to a higher address starts with its last piece.
    code.local_get(TO).local_get(FROM).i32_gt_u().if_(BlockType::Empty);
    code.local_get(TO).local_get(LENGTH).i32_add();
    code.local_get(FROM).local_get(LENGTH).i32_add();
    code.i32_const(PIECE).memory_copy(0, 0);
    code.else_();
    code.local_get(TO).local_get(FROM).i32_const(PIECE).memory_copy(0, 0);
    code.local_get(TO).i32_const(PIECE).i32_add().local_set(TO);
    code.local_get(FROM).i32_const(PIECE).i32_add().local_set(FROM);
    code.end();
    code.local_get(LENGTH).i32_const(PIECE).i32_gt_u().br_if(0).end().end();
    code.local_get(TO).local_get(FROM).local_get(LENGTH).memory_copy(0, 0).end();
    function
}

#[cfg(test)]
mod tests {
    use wasm_encoder::{
        CodeSection, EntityType, ExportKind, ExportSection, FunctionSection, ImportSection,
        MemoryType, TypeSection, ValType,
    };
    use wasmtime::{Config, Engine, Func, Instance, Memory, Store, UpdateDeadline};

    use super::*;

    const MIB: usize = 1 << 20;

    /// Imports a function and a memory, and exports the two instructions.
    fn module() -> Vec<u8> {
        let mut types = TypeSection::new();
        types.ty().function([ValType::I32; 3], []);
        types.ty().function([], []);
        let memory = MemoryType {
            minimum: 0,
            maximum: None,
            memory64: false,
            shared: false,
            page_size_log2: None,
        };
        let mut imports = ImportSection::new();
        imports.import("", "unused", EntityType::Function(1)).import("", "memory", memory);
        let mut exports = ExportSection::new();
        exports.export("fill", ExportKind::Func, 1).export("copy", ExportKind::Func, 2);
        let [mut fill, mut copy] = [Function::new([]), Function::new([])];
        fill.instructions().local_get(0).local_get(1).local_get(2).memory_fill(0).end();
        copy.instructions().local_get(0).local_get(1).local_get(2).memory_copy(0, 0).end();
        let mut module = Module::new();
        module.section(&types).section(&imports);
        module.section(FunctionSection::new().function(0).function(0)).section(&exports);
        module.section(CodeSection::new().function(&fill).function(&copy));
        module.finish()
    }

    #[test]
    fn fills_and_copies_give_the_same_bytes_and_yield_for_each_piece() {
        let engine = Engine::new(Config::new().epoch_interruption(true)).unwrap();
        let module = wasmtime::Module::new(&engine, in_pieces(&module()).unwrap()).unwrap();
        let mut store = Store::new(&engine, 0);
        store.set_epoch_deadline(0);
        store.epoch_deadline_callback(|mut store| {
            *store.data_mut() += 1;
            Ok(UpdateDeadline::Continue(0))
        });
        let memory = Memory::new(&mut store, wasmtime::MemoryType::new(256, None)).unwrap();
        let imports = [Func::wrap(&mut store, || {}).into(), memory.into()];
        let instance = Instance::new(&mut store, &module, &imports).unwrap();
        let mut expected = (0..=250).collect::<Vec<u8>>().repeat(16 * MIB / 251 + 1);
        expected.truncate(16 * MIB);
        memory.data_mut(&mut store).copy_from_slice(&expected);

        for (name, to, from, length) in [
            ("copy", 7, 0, 12 * MIB + 3),
            ("copy", 1, MIB + 9, 12 * MIB),
            ("copy", 5, 2, MIB),
            ("copy", 2, 5, 0),
            ("fill", 3, 9, 12 * MIB + 1),
            ("fill", 8, 4, 10),
        ] {
            if name == "copy" {
                expected.copy_within(from..from + length, to);
            } else {
                expected[to..to + length].fill(u8::try_from(from).unwrap());
            }
            *store.data_mut() = 0;
            let function = instance.get_typed_func::<_, ()>(&mut store, name).unwrap();
            let arguments = [to, from, length].map(|number| u32::try_from(number).unwrap());
            function.call(&mut store, <(u32, u32, u32)>::from(arguments)).unwrap();
            assert!(memory.data(&store) == expected, "{name} of {length} bytes");
            assert!(*store.data() >= length / MIB, "{name} of {length} bytes");
        }
    }
}
