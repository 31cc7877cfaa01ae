//! An interpreter's code and memory, loaded, with the host's functions.

use wasmtime::{Extern, Instance, Linker, Memory, Module, Result, Store, format_err};

use crate::host::{self, Host};
use crate::split::MEMORY;

pub struct Linked {
    pub code: Module,
    memory: Module,
    linker: Linker<Host>,
    /// The functions that the code imports. The memory comes after them.
    functions: Vec<(String, String)>,
}

impl Linked {
    pub fn new(code: Module, memory: Module) -> Result<Self> {
        memory.initialize_copy_on_write_image()?;
        let functions = (code.imports().filter(|import| import.ty().func().is_some()))
            .map(|import| (import.module().into(), import.name().into()))
            .collect();
        Ok(Self { linker: host::linker(code.engine())?, code, memory, functions })
    }

    /// Returns a new memory with the snapshot's contents.
    pub async fn memory(&self, store: &mut Store<Host>) -> Result<Memory> {
        let holder = Instance::new_async(&mut *store, &self.memory, &[]).await?;
        holder.get_memory(store, MEMORY).ok_or_else(|| format_err!("the snapshot has no memory"))
    }

    pub async fn instantiate(&self, store: &mut Store<Host>) -> Result<(Instance, Memory)> {
        let memory = self.memory(store).await?;
        let find = |(module, name): &(String, String)| self.linker.get(&mut *store, module, name);
        let mut imports = self.functions.iter().map(find).collect::<Result<Vec<Extern>>>()?;
        imports.push(memory.into());
        Ok((Instance::new_async(store, &self.code, &imports).await?, memory))
    }
}
