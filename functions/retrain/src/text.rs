//! Finds and opens the text files that hold training data.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Opens a text file, unpacks it if it is gzipped, and converts it to UTF-8 if a byte-order mark names another
/// encoding.
pub fn open(path: &Path) -> std::io::Result<impl Read + use<>> {
    let mut file = BufReader::new(File::open(path)?);
    let is_gzipped = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    let bytes: Box<dyn Read> =
        if is_gzipped { Box::new(flate2::bufread::MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Lists the files under each of `paths`, sorted by name. Hidden files are left out.
pub fn files_under(paths: &[impl AsRef<Path>]) -> anyhow::Result<Vec<std::path::PathBuf>> {
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk =
        |path| walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
    let entries: Vec<_> = paths.iter().flat_map(walk).collect::<Result<_, _>>()?;
    Ok(entries.into_iter().filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect())
}
