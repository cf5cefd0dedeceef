//! Fetches a source's bytes, and from those the packets of one track.

mod cursor;
mod indexed_source;
mod packets;
mod search;
mod seek;
mod source_file;
mod sync_point;

pub use cursor::Cursor;
pub use indexed_source::{IndexedSource, TableReader};
pub use packets::Packets;
pub use search::Searcher;
pub use seek::demuxer_before;
pub use source_file::SourceFile;
