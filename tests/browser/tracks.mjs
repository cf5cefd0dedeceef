// Chooses a language and subtitles in the console, for the film that tests/suite/tracks.rs makes.

import assert from "node:assert/strict";
import { newPage, run, until } from "./steps.mjs";

const [base, key, screenshot] = process.argv.slice(2);
const page = await newPage();
const video = page.locator("video");

await run(hearEnglish, hearGerman, readSubtitles);

async function hearEnglish() {
  await page.goto(`${base}#${key}`);
  await video.evaluate((video) => {
    const sound = new globalThis.AudioContext();
    video.loop = true;
    video.ear = sound.createAnalyser();
    sound.createMediaElementSource(video).connect(video.ear).connect(sound.destination);
  });
  await hear(440);
}

async function hearGerman() {
  await page.getByLabel("Sound").selectOption({ label: "German" });
  await hear(1000);
}

function hear(hertz) {
  const loudest = ({ ear }) => {
    const levels = new Float32Array(ear.frequencyBinCount);
    ear.getFloatFrequencyData(levels);
    return (levels.indexOf(Math.max(...levels)) * ear.context.sampleRate) / ear.fftSize;
  };
  return until(`the tone is ${hertz} Hz`, async () => Math.abs((await video.evaluate(loudest)) - hertz) < 30);
}

async function readSubtitles() {
  const showing = ({ textTracks }) =>
    [...textTracks]
      .filter(({ mode }) => mode === "showing")
      .flatMap(({ activeCues }) => [...activeCues].map((cue) => cue.getCueAsHTML().textContent))
      .join("|");
  await video.evaluate((video) => video.pause());
  for (const [label, greeting] of Object.entries({ French: "Hello", Spanish: "Hola" })) {
    await page.getByLabel("Subtitles").selectOption({ label });
    const first = `${greeting} there & 1 < 2`;
    // These times test a cue that is in two windows, and one frame to each side of the first cue's start and end.
    for (const [time, text] of [[10.5, "Across two windows"], [3.04, first], [2.96, ""], [5.04, ""], [4.96, first]]) {
      await video.evaluate((video, time) => (video.currentTime = time), time);
      await until(`it is at ${time} s`, () => video.evaluate(({ seeking }) => !seeking));
      if (text) await until(`"${text}" shows`, async () => (await video.evaluate(showing)) === text);
      else assert.equal(await video.evaluate(showing), "", `at ${time} s`);
    }
  }
  if (screenshot) await page.screenshot({ path: screenshot });
}
