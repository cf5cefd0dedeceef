//! The files of one version of a model, and the name that they give it.

use std::collections::BTreeMap;

use bytes::Bytes;
use sha2::{Digest, Sha256};

const VERSION_DIGITS: usize = 12;

#[derive(Clone)]
pub struct Files {
    pub onnx: Bytes,
    /// Any other files that the function needs, by name.
    pub extras: BTreeMap<String, Bytes>,
}

impl Files {
    pub fn of(onnx: impl Into<Bytes>) -> Self {
        Self { onnx: onnx.into(), extras: BTreeMap::new() }
    }

    pub(crate) fn checksum(&self) -> String {
        let mut hash = Sha256::new_with_prefix(&self.onnx);
        for bytes in self.extras.values() {
            hash.update(bytes);
        }
        hex::encode(hash.finalize())
    }

    /// Returns the version's name. It is a hash of the files, so a name always means the same bytes.
    pub fn version(&self) -> String {
        self.checksum()[..VERSION_DIGITS].into()
    }
}

/// Returns the version's name for a model that has no extra files.
pub fn version_of(onnx: &[u8]) -> String {
    Files::of(onnx.to_vec()).version()
}
