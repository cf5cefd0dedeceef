//! Every size that a round needs of one picture, each made once.

use braidcast_media::Size;

use crate::conform::Conformer;
use crate::error::Result;
use crate::ffmpeg::{Colour, Depth, Picture};
use crate::index::Look;
use crate::resize::Resizer;

pub struct Cascade {
    /// Largest first.
    stages: Vec<Stage>,
    source: Option<Picture>,
}

struct Stage {
    size: Size,
    from: From,
    /// Of the current source picture, once someone has asked.
    made: Option<Picture>,
}

enum From {
    Source(Box<Conformer>),
    /// A larger stage has fewer pixels to read than the source, and has been conformed already.
    Stage(usize, Resizer),
}

impl Cascade {
    pub fn new(look: Look, sizes: impl Iterator<Item = Size>) -> Self {
        let mut sizes: Vec<Size> = sizes.collect();
        sizes.sort_by_key(|size| std::cmp::Reverse((size.pixels(), size.width)));
        sizes.dedup();
        let covers = |larger: Size, size: Size| larger.width >= size.width && larger.height >= size.height;
        let stage = |(at, &size): (usize, &Size)| {
            let from =
                match sizes[..at].iter().rposition(|&larger| covers(larger, size) && covers(look.shown(), larger)) {
                    Some(larger) => From::Stage(larger, Resizer::new(size)),
                    None => From::Source(Box::new(Conformer::new(look, size))),
                };
            Stage { size, from, made: None }
        };
        Self { stages: sizes.iter().enumerate().map(stage).collect(), source: None }
    }

    /// A picture that is repeated costs nothing the second time.
    pub fn picture(&mut self, source: &Picture, size: Size) -> Result<Picture> {
        if !self.source.as_ref().is_some_and(|last| last.is(source)) {
            self.source = Some(source.clone());
            self.stages.iter_mut().for_each(|stage| stage.made = None);
        }
        let at = self.stages.iter().position(|stage| stage.size == size).expect("the cascade was made for this size");
        make(&mut self.stages[..=at], source)
    }
}

/// The picture of the last of `stages`.
fn make(stages: &mut [Stage], source: &Picture) -> Result<Picture> {
    let (stage, larger) = stages.split_last_mut().expect("there is a stage");
    let picture = match (&stage.made, &mut stage.from) {
        (Some(picture), _) => picture.clone(),
        (None, From::Source(conformer)) => conformer.conform(source)?,
        (None, From::Stage(at, resizer)) => {
            resizer.resize(&make(&mut larger[..=*at], source)?, Depth::Eight, Colour::BT709.matrix)?
        }
    };
    Ok(stage.made.insert(picture).clone())
}
