//! Building a template's layers: one for its base image, and one for all the rest.

use std::io::{self, BufWriter};
use std::path::Path;

use rung_store::Part;
use rung_tiers::{
    Blueprint, Bundle, Doing, Error, Event, Hint, Packages, Policy, Result, Stdin, Template,
    block_in_place, blocking,
};
use rung_wire::layout::AUTHORITY;
use tokio::net::unix::pipe;

use super::export::Export;
use super::steps::Steps;
use super::{LayerBase, LayerBuilder};
use crate::vm::Spec;

/// The variables that a base image cannot set, since the job's user is the same in every image.
const OWN_VARIABLES: [&str; 4] = ["HOME", "LOGNAME", "PWD", "USER"];

impl LayerBuilder<'_, '_> {
    /// Makes the layers in `folder`, on top of the disks of `spec`.
    pub async fn template(
        mut self,
        mut spec: Spec,
        blueprint: &Blueprint,
        folder: &Path,
    ) -> Result<Template> {
        blueprint.packages.check_shared(self.gateway).await?;
        let mut steps = Steps::installing(&blueprint.packages)?;
        for command in blueprint.setup.iter() {
            steps.add_command(command);
        }
        self.streams.tell(Event::Installing);
        if let Some(path) = &blueprint.base {
            self.unpack(&mut spec, path, &folder.join("base")).await?;
        }
        steps.export = Export::of(blueprint, &Packages::default());
        match &steps.export {
            Err(reason) if steps.steps.is_empty() => {
                spec.template.bundle = Bundle::none(reason.clone());
            }
            _ => self.add_layer(&mut spec, &folder.join("layer"), steps, Stdin::empty()).await?,
        }
        spec.template.info.blueprint = blueprint.clone();
        Ok(spec.template)
    }

    async fn add_layer(
        &mut self,
        spec: &mut Spec,
        path: &Path,
        steps: Steps,
        stdin: Stdin,
    ) -> Result<()> {
        spec.template.bundle = self.build(LayerBase::Vm(spec), path, steps, stdin).await?.1;
        spec.template.disks.push(block_in_place(|| Part::open(path))?);
        Ok(())
    }

    async fn unpack(&mut self, spec: &mut Spec, image: &Path, path: &Path) -> Result<()> {
        let refuse =
            |error: rung_oci::Error| Error::denied(&error).hint(Hint::operator(error.hint()));
        let image = image.to_owned();
        let image = blocking(move || rung_oci::Image::open(&image).map_err(refuse)).await?;
        let mut policy = Policy::default();
        policy.env =
            image.env().into_iter().filter(|(name, _)| !OWN_VARIABLES.contains(&&**name)).collect();
        // Only Debian's node reads `SSL_CERT_FILE`.
        policy.env.entry("NODE_EXTRA_CA_CERTS".into()).or_insert_with(|| AUTHORITY.into());
        policy.check()?;

        let (reader, writer) = io::pipe().doing("make a pipe")?;
        let input = pipe::Receiver::from_owned_fd(reader.into()).doing("make a pipe")?;
        let writing =
            blocking(move || match image.write_flat(BufWriter::with_capacity(1 << 16, writer)) {
                // The VM's tar has ended, and reports the failure itself.
                Err(rung_oci::Error::Write(_)) => Ok(()),
                written => written.map_err(refuse),
            });
        let stdin = Stdin::new(Box::pin(input), &policy);
        let (read, built) =
            tokio::join!(writing, self.add_layer(spec, path, Steps::unpacking(), stdin));
        spec.template.info.env = policy.env;
        read.and(built)
    }
}
