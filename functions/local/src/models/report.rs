//! What `braidcast eval` prints, as text or as JSON.

use std::fmt;

use serde_json::{Map, Value};

use braidcast_bench::Figures;

#[derive(Default)]
pub struct Report {
    text: Vec<String>,
    json: Map<String, Value>,
}

impl Report {
    /// Adds a paragraph that appears only in the text.
    pub fn say(&mut self, sentence: impl Into<String>) {
        self.text.push(sentence.into() + "\n");
    }

    /// Adds a value that appears only in the JSON.
    pub fn fact(&mut self, key: &str, value: impl Into<Value>) {
        self.json.insert(key.into(), value.into());
    }

    pub fn table(&mut self, key: &str, caption: impl Into<String>, figures: &Figures) {
        self.say(caption);
        self.text.push(figures.to_string());
        self.fact(key, figures.to_json());
    }

    pub fn to_json(&self) -> Value {
        self.json.clone().into()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text.join("\n"))
    }
}
