//! Caches keep a segment for ever under its URL, so any change to its bytes needs a new `RECIPE`.

use braidcast_bench::drive::ffmpeg;
use braidcast_jobs::Signature;
use braidcast_media::RECIPE;
use braidcast_tests::library::Library;
use braidcast_tests::{braidcast, entries_under};
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

/// Change both together: the recipe, and the digest of all that it puts into the cache for the sources below.
const RECORDED: (u32, &str) = (5, "829d1a4929aa39a2404e7e90");

#[test]
fn the_bytes_in_the_cache_change_only_with_the_recipe() {
    // x264's output depends on its number of threads, and the worker inherits this limit.
    let mut one_core = CpuSet::new();
    one_core.set(sched_getcpu());
    sched_setaffinity(None, &one_core).unwrap();

    let library = Library::empty();
    let state = Library::empty();
    let inputs = "-f lavfi -i testsrc2=s=640x360:r=30:d=4.5 -f lavfi -i sine=r=48000:d=4.5 -fflags +bitexact";
    ffmpeg(library.path(), &format!("{inputs} -c:v ffv1 -c:a pcm_s16le a.mkv")).unwrap();
    ffmpeg(library.path(), &format!("{inputs} -c:v libx264 -preset ultrafast -g 60 -c:a alac b.mp4")).unwrap();
    braidcast(library.path(), &format!("prepare --all --workers 1 --state {}", state.path().display())).unwrap();

    let files = entries_under(&state.file("blobs/cache")).into_iter().filter(|path| path.is_file());
    let mut blobs: Vec<Vec<u8>> = files.map(|path| std::fs::read(path).unwrap()).collect();
    blobs.sort();
    assert!(blobs.len() > 20, "the cache holds only {} blobs", blobs.len());
    assert_eq!((RECIPE, Signature::of(&blobs).short().as_str()), RECORDED, "if the digest is new, raise RECIPE");
}
