//! Pages given to `MADV_FREE`. They are charged like any other, and the kernel drops them before it kills
//! or throttles. So while they are still there, that much can be taken under every limit, seen or not.

use super::pages::{Pages, Scratch};

pub(super) const PAGES: usize = 1280;
/// What must be resident for a step to be taken.
pub(super) const LEAST_PAGES: usize = 1024;
/// Between being touched and being freed, this many pages are at risk.
const PIECE_PAGES: usize = 16;
const ROUNDS: usize = 4;

pub(super) struct Cushion {
    pages: Pages,
    scratch: Scratch,
    /// 1 for each page that was resident at the last look.
    residency: [u8; PAGES],
    is_laid: bool,
}

impl Cushion {
    /// `None` if the system has no such pages, or no address space for them. It takes no memory yet.
    pub fn new(pages: Pages) -> Option<Self> {
        let scratch = pages.scratch(PAGES * pages.bytes)?;
        let is_usable = pages.free_lazily(&scratch, scratch.span());
        is_usable.then_some(Self { pages, scratch, residency: [0; PAGES], is_laid: false })
    }

    pub fn holds(&mut self) -> bool {
        if !self.pages.residency(self.scratch.span(), &mut self.residency) {
            self.residency.fill(0);
        }
        self.residency.iter().map(|page| usize::from(page & 1)).sum::<usize>() >= LEAST_PAGES
    }

    /// Puts back what the kernel took, which makes it reclaim older things, or the cushion again.
    pub fn restore(&mut self) -> bool {
        for _ in 0..ROUNDS {
            if self.holds() {
                return true;
            }
            self.is_laid = true;
            let piece_bytes = PIECE_PAGES * self.pages.bytes;
            let starts = self.scratch.span().step_by(piece_bytes);
            for (start, piece) in starts.zip(self.residency.chunks(PIECE_PAGES)) {
                let span = start..start + piece_bytes;
                if piece.iter().all(|page| page & 1 != 0) {
                    continue;
                }
                if !self.pages.populate(span.clone()) || !self.pages.free_lazily(&self.scratch, span) {
                    return false;
                }
            }
            // The advice passes over pages still in another CPU's batch. Left so, they would outlast the rest.
            self.pages.free_lazily(&self.scratch, self.scratch.span());
        }
        self.holds()
    }

    /// Whether there was anything to give back.
    pub fn discard(&mut self) -> bool {
        self.scratch.discard();
        std::mem::take(&mut self.is_laid)
    }
}
