//! What a video's best renditions consist of, and what they are expected to cost.

use std::collections::HashSet;
use std::ops::Range;

use braidcast_jobs::{JobInput, Signature, Source, best_folder};
use braidcast_media::{BEST_CODECS, BestLadder, Description, Ladder, Output, Presentation, Rendition, SegmentIndex};
use braidcast_storage::{Blobs, Result};

use crate::library::Video;
use crate::scheduling::Forecaster;

/// Here and in the neighbouring modules, a `codec` is a position in [`BEST_CODECS`].
pub struct Work<'a> {
    pub source: &'a Source,
    pub description: &'a Description,
    /// The renditions that need no work in advance.
    pub presentation: Presentation,
    /// Each codec's best outputs, from the largest down.
    pub outputs: [Vec<Output>; 2],
    /// The keys of the best segments that exist, once they have been listed.
    stored: HashSet<String>,
}

impl<'a> Work<'a> {
    pub fn on(Video { source, description }: &'a Video, ladder: &Ladder) -> Self {
        let presentation = Presentation::of(description, ladder);
        let outputs = BEST_CODECS.map(|codec| {
            presentation.qualities_in(codec).iter().filter_map(Rendition::encoding).map(Output::Best).collect()
        });
        Self { source, description, presentation, outputs, stored: HashSet::new() }
    }

    pub fn edition(&self) -> String {
        Signature::of(&(self.source.signature(), &self.outputs)).short()
    }

    pub fn segment_count(&self) -> u32 {
        self.description.long_cuts.segment_count()
    }

    pub fn blob_key(&self, output: &Output, segment: u32) -> String {
        JobInput::of(self.source, output, segment).blob_key(output)
    }

    pub async fn list_stored(&mut self, blobs: &dyn Blobs) -> Result<()> {
        self.stored = blobs.list_all(&best_folder(&self.source.cache_folder())).await?.into_iter().collect();
        Ok(())
    }

    pub fn missing(&self, codec: usize, segment: u32) -> impl Iterator<Item = &Output> {
        let is_missing =
            move |output: &&Output| self.stored.is_empty() || !self.stored.contains(&self.blob_key(output, segment));
        self.outputs[codec].iter().filter(is_missing)
    }

    /// The first segment `from` there on that some quality lacks, or else the number of segments.
    pub fn first_missing(&self, codec: usize, from: u32) -> u32 {
        let is_lacking = |segment: &u32| self.missing(codec, *segment).next().is_some();
        (from..self.segment_count()).find(is_lacking).unwrap_or(self.segment_count())
    }

    /// Forecasts the CPU seconds for what each of the `segments` lacks.
    pub async fn forecast(&self, forecaster: &Forecaster, codec: usize, segments: Range<u32>) -> Vec<f64> {
        let outputs = &self.outputs[codec];
        let pixels = |output: &Output| output.encoding().map_or(0, |encoding| encoding.size.pixels()) as f64;
        let all_pixels: f64 = outputs.iter().map(pixels).sum();
        if all_pixels == 0.0 {
            return vec![0.0; segments.len()];
        }
        let slots = segments.clone().map(|segment| self.description.long_cuts.slots(SegmentIndex(segment)));
        let footage = slots.filter_map(|slots| self.description.footage_of(self.source.own_bytes(), slots));
        let whole = forecaster.in_a_row(footage, outputs).await;
        let lacking = |segment| self.missing(codec, segment).map(pixels).sum::<f64>() / all_pixels;
        segments.zip(whole).map(|(segment, seconds)| f64::from(seconds) * lacking(segment)).collect()
    }

    /// Whether each codec's largest quality can be encoded in time, where its best segments end.
    pub async fn keeps_up(&self, forecaster: &Forecaster, codec: usize) -> bool {
        let Some(largest) = self.outputs[codec].first().and_then(Output::encoding) else { return false };
        forecaster.keeps_up(self.source, self.description, Output::Quality(largest)).await
    }

    /// The presentation with these ladders. One that is not whole is left out unless its codec `keeps_up`.
    pub fn improved(&self, mut ladders: [BestLadder; 2], keeps_up: [bool; 2]) -> Presentation {
        for (ladder, keeps_up) in ladders.iter_mut().zip(keeps_up) {
            if !keeps_up && ladder.made < self.segment_count() {
                ladder.made = 0;
            }
        }
        self.presentation.with_best(self.description, ladders.each_ref())
    }
}
