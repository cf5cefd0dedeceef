//! Fetches a source's bytes, and from those the packets of one track.

mod indexed_source;
mod packets;
mod source_file;

pub use indexed_source::{IndexedSource, TableReader};
pub use packets::{Packets, demuxer_at};
pub use source_file::SourceFile;
