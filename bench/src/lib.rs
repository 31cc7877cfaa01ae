//! The benchmark behind rung bench.
