//! Writes MP4 into memory.

use std::io::{self, Cursor, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use ffmpeg_next::codec::Id;
use ffmpeg_next::format::context::StreamIo;

use super::encode::Encoded;
use super::error::{Result, writing_failed};
use super::options::dictionary;

pub struct Track<'a> {
    pub encoded: &'a Encoded,
    /// The packets' stamps count this many ticks a second.
    pub timescale: u32,
}

/// The muxer owns its output, so the bytes are reached through a second handle.
#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Cursor<Vec<u8>>>>);

impl Memory {
    fn cursor(&self) -> std::sync::MutexGuard<'_, Cursor<Vec<u8>>> {
        self.0.lock().expect("one thread uses it")
    }
}

impl Write for Memory {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.cursor().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Memory {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.cursor().seek(to)
    }
}

/// `options` are those of FFmpeg's MP4 muxer.
pub fn mux(tracks: &[Track], options: &[(&str, String)]) -> Result<Vec<u8>> {
    let memory = Memory::default();
    let write = || {
        let mut output =
            ffmpeg_next::format::output_to_stream(StreamIo::from_write_seek(memory.clone())?, None, Some("mp4"))?;
        for track in tracks {
            let mut stream = output.add_stream(None)?;
            stream.set_parameters(track.encoded.parameters.clone());
            stream.set_time_base((1, track.timescale as i32));
            // Apple's players take HEVC only under this tag. The muxer chooses the tag of any other codec.
            let tag = if track.encoded.parameters.id() == Id::HEVC { u32::from_le_bytes(*b"hvc1") } else { 0 };
            // SAFETY: the stream is borrowed mutably, and always has parameters.
            unsafe { (*(*stream.as_mut_ptr()).codecpar).codec_tag = tag };
        }
        output.write_header_with(dictionary(&[options, &[("fflags", "+bitexact".into())]].concat()))?;
        for (index, track) in tracks.iter().enumerate() {
            let time_base = output.stream(index).expect("it was added").time_base();
            for packet in &track.encoded.packets {
                let mut packet = packet.0.clone();
                packet.set_stream(index);
                packet.rescale_ts((1, track.timescale as i32), time_base);
                packet.write(&mut output)?;
            }
        }
        output.write_trailer()
    };
    write().map_err(writing_failed("writing MP4"))?;
    Ok(std::mem::take(memory.cursor().get_mut()))
}
