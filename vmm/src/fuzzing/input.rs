//! Choices that are read from a fuzzer's input. Past its end, each is the first.

pub struct FuzzInput<'a>(pub &'a [u8]);

impl FuzzInput<'_> {
    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.0.split_off_first().copied().unwrap_or(0))
    }

    pub fn below<T: TryFrom<u32>>(&mut self, limit: u32) -> T {
        let number = match limit {
            ..=256 => self.bytes::<1>()[0].into(),
            _ => u32::from_le_bytes(self.bytes()),
        };
        T::try_from(number % limit).ok().unwrap()
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below::<usize>(choices.len().try_into().unwrap())]
    }

    /// Returns one of the `likely` values, or sometimes any other.
    pub fn near<T: Copy + zerocopy::FromBytes>(&mut self, likely: &[T]) -> T {
        match self.below(8) {
            7_u8 => T::read_from_prefix(&self.bytes::<8>()).ok().unwrap().0,
            _ => self.pick(likely),
        }
    }
}

/// Returns input for a seeded test, from a xorshift generator.
#[cfg(test)]
pub fn random_bytes(seed: u64, bytes: usize) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let words = std::iter::repeat_with(|| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state.to_le_bytes()
    });
    words.flatten().take(bytes).collect()
}
