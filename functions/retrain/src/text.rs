use std::fs::File;
use std::io::Read;
use std::path::Path;

/// A text file as UTF-8, whatever its byte-order mark says, and unpacked if its name ends in `.gz`.
pub fn open(path: &Path) -> std::io::Result<impl Read + use<>> {
    let file = File::open(path)?;
    let bytes: Box<dyn Read> = if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        Box::new(flate2::read::MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// The files under each of `paths`, in order, without the hidden ones.
pub fn files_under(paths: &[impl AsRef<Path>]) -> anyhow::Result<Vec<std::path::PathBuf>> {
    let shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk =
        |path| walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(shown);
    let entries: Vec<_> = paths.iter().flat_map(walk).collect::<Result<_, _>>()?;
    Ok(entries.into_iter().filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect())
}
