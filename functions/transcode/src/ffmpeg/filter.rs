//! Runs frames through libavfilter.

use std::sync::Arc;

use ffmpeg_next::filter::{self, Graph};
use ffmpeg_next::frame::Video;

use super::error::{Result, reading_failed};
use super::frame::Frame;

/// A chain of filters. It is built for the first frame, and built again whenever the frames' format changes.
pub struct Filter {
    chain: String,
    built: Option<(String, Graph)>,
}

impl Filter {
    pub fn new(chain: impl Into<String>) -> Self {
        Self { chain: chain.into(), built: None }
    }

    /// Returns the frames that are ready once this one has gone in.
    pub fn push(&mut self, frame: &Frame) -> Result<Vec<Frame>> {
        let raw = frame.raw();
        let size = frame.size();
        let format = raw.format;
        let space = raw.colorspace as u32;
        let range = raw.color_range as u32;
        let input = format!("video_size={size}:pix_fmt={format}:colorspace={space}:range={range}:time_base=1/90000");
        let mut ready = Vec::new();
        if self.built.as_ref().is_none_or(|(built_for, _)| *built_for != input) {
            ready = self.finish();
            let graph = build(&input, &self.chain).map_err(reading_failed("setting up a filter"))?;
            self.built = Some((input, graph));
        }
        let (_, graph) = self.built.as_mut().expect("it was just built");
        graph
            .get("in")
            .expect("it was added")
            .source()
            .add(&frame.reference())
            .map_err(reading_failed("filtering a picture"))?;
        ready.extend(drain(graph));
        Ok(ready)
    }

    /// Returns the frames that the chain was holding back.
    pub fn finish(&mut self) -> Vec<Frame> {
        let Some((_, mut graph)) = self.built.take() else { return Vec::new() };
        graph.get("in").expect("it was added").source().flush().ok();
        drain(&mut graph)
    }
}

fn build(input: &str, chain: &str) -> std::result::Result<Graph, ffmpeg_next::Error> {
    let mut graph = Graph::new();
    // SAFETY: the graph is ours, and has no filter yet.
    unsafe { (*graph.as_mut_ptr()).nb_threads = 1 };
    let find = |name| filter::find(name).ok_or(ffmpeg_next::Error::FilterNotFound);
    graph.add(&find("buffer")?, "in", input)?;
    graph.add(&find("buffersink")?, "out", "")?;
    graph.output("in", 0)?.input("out", 0)?.parse(chain)?;
    graph.validate()?;
    Ok(graph)
}

fn drain(graph: &mut Graph) -> Vec<Frame> {
    let mut sink = graph.get("out").expect("it was added");
    let next = || {
        let mut frame = Video::empty();
        sink.sink().frame(&mut frame).ok().map(|()| Frame(Arc::new(frame)))
    };
    std::iter::from_fn(next).collect()
}
