use std::collections::BTreeMap;

use bytes::Bytes;
use sha2::{Digest, Sha256};

const VERSION_DIGITS: usize = 12;

/// What a version consists of.
#[derive(Clone)]
pub struct Files {
    pub onnx: Bytes,
    /// What else its function needs, by name.
    pub extras: BTreeMap<String, Bytes>,
}

impl Files {
    pub fn of(onnx: impl Into<Bytes>) -> Self {
        Self { onnx: onnx.into(), extras: BTreeMap::new() }
    }

    pub(crate) fn checksum(&self) -> String {
        let mut hash = Sha256::new_with_prefix(&self.onnx);
        self.extras.values().for_each(|bytes| hash.update(bytes));
        hex::encode(hash.finalize())
    }

    /// A version is named by its bytes, so it cannot change.
    pub fn version(&self) -> String {
        self.checksum()[..VERSION_DIGITS].into()
    }
}

/// Of a model that is one file.
pub fn version_of(onnx: &[u8]) -> String {
    Files::of(onnx.to_vec()).version()
}
