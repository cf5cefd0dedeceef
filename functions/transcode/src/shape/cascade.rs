//! Scales each frame to every size that a round needs, and makes each size only once.

use braidcast_media::Size;

use super::conform::Conformer;
use super::resize::Resizer;
use crate::error::Result;
use crate::ffmpeg::{Colour, Depth, Frame, Kernel};
use crate::index::Appearance;

pub struct Cascade {
    /// The largest stage comes first.
    stages: Vec<Stage>,
    source: Option<Frame>,
}

struct Stage {
    size: Size,
    input: Input,
    /// The current source frame at this size, once an encoder has asked for it.
    made: Option<Frame>,
}

enum Input {
    Source(Box<Conformer>),
    /// It scales the output of a larger stage, which is already conformed and has fewer pixels than the source.
    Stage(usize, Resizer),
}

impl Cascade {
    /// With the finer kernel, every size is made straight from the source, because each step loses some detail.
    pub fn new(appearance: Appearance, sizes: impl Iterator<Item = Size>, kernel: Kernel) -> Self {
        let mut sizes: Vec<Size> = sizes.collect();
        sizes.sort_by_key(|size| std::cmp::Reverse((size.pixels(), size.width)));
        sizes.dedup();
        let covers = |larger: Size, size: Size| larger.width >= size.width && larger.height >= size.height;
        let stage = |(at, &size): (usize, &Size)| {
            let input = match sizes[..at]
                .iter()
                .rposition(|&larger| covers(larger, size) && covers(appearance.shown(), larger))
            {
                Some(larger) if kernel == Kernel::Cubic => Input::Stage(larger, Resizer::new(size, kernel)),
                _ => Input::Source(Box::new(Conformer::new(appearance, size, kernel))),
            };
            Stage { size, input, made: None }
        };
        Self { stages: sizes.iter().enumerate().map(stage).collect(), source: None }
    }

    /// A repeated frame costs nothing the second time.
    pub fn frame(&mut self, source: &Frame, size: Size) -> Result<Frame> {
        if !self.source.as_ref().is_some_and(|last| last.is(source)) {
            self.source = Some(source.clone());
            self.stages.iter_mut().for_each(|stage| stage.made = None);
        }
        let at = self.stages.iter().position(|stage| stage.size == size).expect("the cascade was made for this size");
        make(&mut self.stages[..=at], source)
    }
}

/// Makes the frame of the last of `stages`.
fn make(stages: &mut [Stage], source: &Frame) -> Result<Frame> {
    let (stage, larger) = stages.split_last_mut().expect("there is a stage");
    let frame = match (&stage.made, &mut stage.input) {
        (Some(frame), _) => frame.clone(),
        (None, Input::Source(conformer)) => conformer.conform(source)?,
        (None, Input::Stage(at, resizer)) => {
            resizer.resize(&make(&mut larger[..=*at], source)?, Depth::Eight, Colour::BT709.matrix)?
        }
    };
    Ok(stage.made.insert(frame).clone())
}
