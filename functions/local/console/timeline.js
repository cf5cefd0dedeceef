// Converts between seconds and positions in the segment chart. Position 2.5 is halfway through segment 2.

export class Timeline {
  /** These are the start of each segment, and then the end of the video. */
  #cuts;

  /**
   * Segments are taken to be of equal length until `cutAt` is called.
   * @param {{duration: number, segments: number}} source
   */
  constructor({ duration, segments }) {
    this.segments = segments;
    this.#cuts = Array.from({ length: segments + 1 }, (_, segment) => (duration * segment) / segments);
  }

  /** @param {number[]} starts A media playlist's start times. They are ignored unless there is one for each segment. */
  cutAt(starts) {
    if (starts.length === this.segments) this.#cuts = [...starts, this.startOf(this.segments)];
  }

  /** @param {number} segment */
  startOf(segment) {
    return this.#cuts[segment];
  }

  /**
   * Returns the segment at a position, or the nearest one that exists.
   * @param {number} position
   */
  segmentAt(position) {
    return Math.max(0, Math.min(Math.floor(position), this.segments - 1));
  }

  /** @param {number} seconds */
  positionOf(seconds) {
    const segment = this.segmentAt(this.#cuts.findLastIndex((cut) => cut <= seconds));
    const start = this.startOf(segment);
    const end = this.startOf(segment + 1);
    return segment + Math.min((seconds - start) / (end - start), 1);
  }
}
