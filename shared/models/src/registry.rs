//! Stores the versions of a model as immutable blobs. One small record says which is current, and changes by
//! compare-and-swap.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use braidcast_storage::{Blobs, RecordKey, Records, Revision, StoreError, Swapped, Versioned, WallTime, Write, update};
use serde::{Deserialize, Serialize};

use crate::{Files, Schema, Servable, version_of};

const MANIFEST_FORMAT: u32 = 1;
/// How far back rollbacks can go before they reach the shipped model.
const REMEMBERED_PROMOTIONS: usize = 100;

/// Describes one version, and how it was trained.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub version: String,
    pub sha256: String,
    pub features: Vec<String>,
    /// The names of its files other than the ONNX model.
    #[serde(default)]
    pub extras: Vec<String>,
    pub created: WallTime,
    /// What it was trained on.
    pub data: String,
    /// The period in which that data was recorded, if it is known.
    pub window: Option<(WallTime, WallTime)>,
    pub seed: u64,
    pub scores: BTreeMap<String, f64>,
}

impl Manifest {
    pub fn new(schema: &Schema, files: &Files, data: String, seed: u64) -> Self {
        Self {
            format: MANIFEST_FORMAT,
            version: files.version(),
            sha256: files.checksum(),
            features: schema.features.iter().map(|name| name.to_string()).collect(),
            extras: files.extras.keys().cloned().collect(),
            created: WallTime::now(),
            data,
            window: None,
            seed,
            scores: BTreeMap::new(),
        }
    }
}

/// The record that says which version is current.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pointer {
    /// The promoted versions, oldest first. The last one is current. If there are none, the shipped model is current.
    pub promoted: Vec<String>,
    /// The time of the latest rollback.
    #[serde(default)]
    rolled_back: Option<WallTime>,
}

impl Versioned for Pointer {
    const FORMAT: u32 = 1;
}

impl Pointer {
    fn read(stored: Option<&[u8]>) -> Result<Self> {
        Ok(stored.map(Self::decode).transpose()?.unwrap_or_default())
    }
}

#[derive(Clone)]
pub struct Registry {
    pub schema: &'static Schema,
    pub blobs: Arc<dyn Blobs>,
    pub records: Arc<dyn Records>,
}

impl Registry {
    fn blob_key(&self, name: &str) -> String {
        format!("models/{}/{name}", self.schema.name)
    }

    fn pointer_key(&self) -> RecordKey {
        RecordKey { partition: "models".into(), name: self.schema.name.into() }
    }

    /// Adds a version without making it current. The manifest is written last, so that a listed version is always
    /// complete.
    pub async fn add(&self, manifest: &Manifest, files: &Files) -> Result<()> {
        let extras = files.extras.iter().map(|(name, bytes)| (name.as_str(), bytes.clone()));
        let manifest_file = ("json", serde_json::to_vec_pretty(manifest)?.into());
        for (name, bytes) in extras.chain([("onnx", files.onnx.clone()), manifest_file]) {
            self.blobs.create(&self.blob_key(&format!("{}.{name}", manifest.version)), bytes).await?;
        }
        Ok(())
    }

    /// Returns the manifests of all versions, oldest first. One that cannot be read is logged and skipped.
    pub async fn versions(&self) -> Result<Vec<Manifest>> {
        let mut manifests = Vec::new();
        let prefix = self.blob_key("");
        for key in self.blobs.list_all(&prefix).await? {
            if let Some(version) = key[prefix.len()..].strip_suffix(".json") {
                match self.manifest(version).await {
                    Ok(manifest) => manifests.push(manifest),
                    Err(error) => tracing::warn!("{error:#}"),
                }
            }
        }
        manifests.sort_by_key(|manifest: &Manifest| manifest.created);
        Ok(manifests)
    }

    pub async fn manifest(&self, version: &str) -> Result<Manifest> {
        let missing = || format!("{} has no version {version:?}", self.schema.name);
        ensure!(version.bytes().all(|byte| byte.is_ascii_hexdigit()), missing());
        let bytes = self.blobs.get(&self.blob_key(&format!("{version}.json"))).await?.with_context(missing)?;
        let manifest: Manifest =
            serde_json::from_slice(&bytes).with_context(|| format!("the manifest of version {version} is damaged"))?;
        ensure!(manifest.format <= MANIFEST_FORMAT, "version {version} was written by a later release");
        Ok(manifest)
    }

    pub async fn files(&self, version: &str) -> Result<Files> {
        if version == version_of(self.schema.shipped) {
            return Ok(Files::of(self.schema.shipped));
        }
        let manifest = self.manifest(version).await?;
        let read = async |name: &str| {
            self.blobs.get(&self.blob_key(&format!("{version}.{name}"))).await.map(Option::unwrap_or_default)
        };
        let mut files = Files::of(read("onnx").await?);
        for name in manifest.extras {
            let bytes = read(&name).await?;
            files.extras.insert(name, bytes);
        }
        ensure!(files.checksum() == manifest.sha256, "version {version} is damaged: its checksum is wrong");
        Ok(files)
    }

    /// Returns the files of the version that a function would serve, which is the latest promoted one that loads.
    pub async fn serving_files(&self) -> Result<Files> {
        for version in self.lineage().await? {
            match self.check(&version).await {
                Err(error) if !error.is::<StoreError>() => tracing::warn!("going back further: {error:#}"),
                checked => return checked,
            }
        }
        bail!("no version of {} loads", self.schema.name)
    }

    pub async fn load<T: Servable>(&self, version: &str) -> Result<T> {
        T::open(self.schema, &self.files(version).await?).with_context(|| format!("version {version} does not fit"))
    }

    async fn check(&self, version: &str) -> Result<Files> {
        let files = self.files(version).await?;
        (self.schema.loads)(self.schema, &files).with_context(|| format!("version {version} does not fit"))?;
        Ok(files)
    }

    async fn read_pointer(&self) -> Result<(Pointer, Option<Revision>)> {
        let record = self.records.get(&self.pointer_key()).await?;
        let pointer = Pointer::read(record.as_ref().map(|record| &record.value[..]))?;
        Ok((pointer, record.map(|record| record.revision)))
    }

    /// Returns the versions that have been current, from the latest back to the shipped one.
    pub async fn lineage(&self) -> Result<Vec<String>> {
        let (pointer, _) = self.read_pointer().await?;
        Ok(pointer.promoted.into_iter().rev().chain([version_of(self.schema.shipped)]).collect())
    }

    pub async fn rolled_back(&self) -> Result<Option<WallTime>> {
        Ok(self.read_pointer().await?.0.rolled_back)
    }

    /// Makes a version current, if it loads.
    pub async fn promote(&self, version: &str) -> Result<()> {
        self.promote_over(version, None).await.map(drop)
    }

    /// Like [`Self::promote`], but does nothing if `champion` is given and is no longer current. Returns whether
    /// `version` is now current.
    pub async fn promote_over(&self, version: &str, champion: Option<&str>) -> Result<bool> {
        self.check(version).await?;
        let decide = |stored: Option<&[u8]>| {
            let mut pointer = Pointer::read(stored)?;
            let current = pointer.promoted.last().cloned().unwrap_or_else(|| version_of(self.schema.shipped));
            if current == version || champion.is_some_and(|champion| champion != current) {
                return Ok((Write::Nothing, current == version));
            }
            pointer.promoted.push(version.into());
            pointer.promoted.drain(..pointer.promoted.len().saturating_sub(REMEMBERED_PROMOTIONS));
            Ok((Write::Put { value: pointer.encode(), expires: None }, true))
        };
        update(&*self.records, &self.pointer_key(), decide).await
    }

    /// Undoes the last promotion, along with any just before it whose versions no longer load. Returns the version that
    /// is then current.
    pub async fn rollback(&self) -> Result<String> {
        let (Pointer { mut promoted, .. }, revision) = self.read_pointer().await?;
        promoted
            .pop()
            .with_context(|| format!("{} is at its shipped version, and there is none before", self.schema.name))?;
        while let Some(version) = promoted.last()
            && let Err(error) = self.check(version).await
        {
            // A failure of the store does not mean that the version is bad.
            ensure!(!error.is::<StoreError>(), error);
            tracing::warn!("going back further: {error:#}");
            promoted.pop();
        }
        // A conflict is not retried, because that could undo a promotion that the caller has never seen.
        let pointer = Pointer { promoted, rolled_back: Some(WallTime::now()) };
        if self.records.swap(&self.pointer_key(), revision, pointer.encode(), None).await? == Swapped::Conflict {
            bail!("the current version changed meanwhile: list the versions, and try again");
        }
        Ok(self.lineage().await?.remove(0))
    }
}
