//! Finds the one linux/amd64 image among a source's JSON documents.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::digest::Digest;
use crate::error::{Error, Reading, Result, printable};
use crate::layer::Layer;
use crate::limits;
use crate::source::Source;

const DOCKER: &str = "manifest.json";
const OCI: &str = "index.json";
const IMAGE_CONFIGS: [&str; 2] =
    ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"];

#[derive(Debug)]
pub(crate) struct Manifest {
    pub id: Digest,
    pub env: Vec<String>,
    pub layers: Vec<Layer>,
}

/// An OCI index or manifest. Go writes an empty list as null.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    #[serde(default, rename = "mediaType")]
    media_type: String,
    digest: Digest,
    platform: Option<Platform>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

/// One image in the `manifest.json` of `docker save`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    layers: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    variant: Option<String>,
    config: Option<Settings>,
    rootfs: Option<RootFs>,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(rename = "Env")]
    env: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<Digest>>,
}

pub(crate) fn choose(source: &Source) -> Result<Manifest> {
    let has = |name| source.position(name).is_ok();
    if !has(DOCKER) && !has(OCI) {
        return Err(Error::NotAnImage);
    }
    let mut search = Search { source, images: BTreeMap::new(), others: BTreeSet::new(), read: 0 };
    if has(DOCKER) {
        search.saved()?;
    }
    // A newer Docker writes both, but lists only one platform in its own.
    if has(OCI) && search.images.is_empty() {
        search.layout()?;
    }
    search.finish()
}

struct Search<'a> {
    source: &'a Source,
    /// By whether each needs more than the first x86-64 processors, and then by id.
    images: BTreeMap<(bool, Digest), Manifest>,
    /// The platforms that were passed over.
    others: BTreeSet<String>,
    read: u64,
}

impl Search<'_> {
    fn saved(&mut self) -> Result<()> {
        for Saved { config, layers } in self.parse::<Vec<Saved>>(DOCKER)?.0 {
            limits::MANIFESTS.add(&mut self.read, 1)?;
            self.consider(&config, layers.unwrap_or_default(), "")?;
        }
        Ok(())
    }

    fn layout(&mut self) -> Result<()> {
        let mut seen = BTreeSet::new();
        let mut waiting = vec![(OCI.to_owned(), String::new())];
        while let Some((name, variant)) = waiting.pop() {
            let (document, _) = self.parse::<Document>(&name)?;
            for Descriptor { digest, platform, .. } in document.manifests.unwrap_or_default() {
                // What is for another platform is often not there at all.
                if platform.as_ref().is_none_or(|platform| self.accepts(platform))
                    && seen.insert(digest.clone())
                {
                    limits::MANIFESTS.add(&mut self.read, 1)?;
                    waiting.push((digest.blob(), platform.unwrap_or_default().variant));
                }
            }
            if let Some(config) = document.config
                && IMAGE_CONFIGS.contains(&&*config.media_type)
            {
                let layers = document.layers.iter().flatten().map(|layer| layer.digest.blob());
                self.consider(&config.digest.blob(), layers.collect(), &variant)?;
            }
        }
        Ok(())
    }

    /// `variant` is what the index says, if anything.
    fn consider(&mut self, name: &str, layers: Vec<String>, variant: &str) -> Result<()> {
        let (Config { os, architecture, variant: own, config, rootfs }, id) = self.parse(name)?;
        let platform =
            Platform { os, architecture, variant: own.unwrap_or_else(|| variant.into()) };
        if !self.accepts(&platform) {
            return Ok(());
        }
        limits::LAYERS.check(layers.len() as u64)?;
        let contents = rootfs.and_then(|rootfs| rootfs.diff_ids).unwrap_or_default();
        if contents.len() != layers.len() {
            return Err(Error::invalid(
                name,
                "it and the manifest differ in their number of layers",
            ));
        }
        let layers = layers.into_iter().zip(contents);
        let layers = layers.map(|(name, content)| Layer { stored: blob(&name), name, content });
        let env = config.and_then(|settings| settings.env).unwrap_or_default();
        let key = (!matches!(&*platform.variant, "" | "v1"), id.clone());
        // Only an image that may yet be chosen is worth its memory.
        let worth_keeping = self.images.keys().all(|(demanding, _)| *demanding != key.0);
        let (env, layers) = if worth_keeping { (env, layers.collect()) } else { (vec![], vec![]) };
        self.images.entry(key).or_insert(Manifest { id, env, layers });
        Ok(())
    }

    fn accepts(&mut self, Platform { os, architecture, .. }: &Platform) -> bool {
        let accepted = os == "linux" && architecture == "amd64";
        // Attestations are listed as unknown/unknown.
        if !accepted && os != "unknown" && self.others.len() < 16 {
            self.others.insert(printable(format!("{os}/{architecture}")));
        }
        accepted
    }

    /// Also verifies a document that is named for its digest.
    fn parse<T: DeserializeOwned>(&self, name: &str) -> Result<(T, Digest)> {
        let bytes = self.source.document(name)?;
        let digest = Digest::of(&bytes);
        if let Some(named) = blob(name).or_else(|| Digest::from_hex(name.strip_suffix(".json")?)) {
            named.verify(&digest, name)?;
        }
        Ok((serde_json::from_slice(&bytes).reading(name)?, digest))
    }

    fn finish(mut self) -> Result<Manifest> {
        let Some(((demanding, _), image)) = self.images.pop_first() else {
            let found = Vec::from_iter(self.others).join(", ");
            let found = if found.is_empty() { "no image at all".into() } else { found };
            return Err(Error::NoImage { found });
        };
        match self.images.keys().filter(|(other, _)| *other == demanding).count() {
            0 => Ok(image),
            rivals => Err(Error::SeveralImages(rivals + 1)),
        }
    }
}

/// The digest in the name of an OCI layout's file.
fn blob(name: &str) -> Option<Digest> {
    Digest::from_hex(name.strip_prefix("blobs/sha256/")?)
}
