//! Runs a regex in linear time, and keeps little more than its NFA.
//!
//! A `regex::Regex` holds several engines, and a cache for each thread that has run it. A host can
//! have thousands of regexes, so here each thread has one bounded set of caches for all of them.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use regex_automata::hybrid::dfa::{self, DFA};
use regex_automata::nfa::thompson::backtrack::{self, BoundedBacktracker};
use regex_automata::nfa::thompson::{self, NFA, pikevm::PikeVM};
use regex_automata::{Input, util::primitives::NonMaxUsize};
use regex_syntax::hir::Hir;

use crate::model::pattern::REGEX_CACHE_SIZE;

/// How many regexes keep their DFA states on each thread. The other regexes run their NFA.
const MAX_DFA_CACHES: usize = 128;
/// The caches are dropped after this many searches that found no room, so that the regexes which
/// are now in use get them.
const MISSES_PER_RESET: u32 = 1 << 16;
/// The most NFA states times bytes of text for which running the NFA is cheap.
const MAX_CHEAP_WORK: usize = 1 << 16;

/// The start or the end of a group.
pub(super) type Slot = Option<NonMaxUsize>;

pub(super) struct Automaton {
    id: u64,
    /// `None` if the regex is too large for a DFA's cache.
    dfa: Option<DFA>,
    /// It visits each NFA state at most once for each byte, and refuses long texts.
    backtracker: BoundedBacktracker,
    pike_vm: PikeVM,
}

#[derive(Default)]
struct DfaCaches {
    by_id: HashMap<u64, dfa::Cache>,
    misses: u32,
}

thread_local! {
    static DFA_CACHES: RefCell<DfaCaches> = RefCell::default();
    static BACKTRACKER_CACHE: RefCell<Option<backtrack::Cache>> = const { RefCell::new(None) };
}

impl Automaton {
    pub(super) fn new(regex: &Hir, max_size: usize) -> Result<Self, regex::Error> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let convert = |error: thompson::BuildError| match error.size_limit() {
            Some(limit) => regex::Error::CompiledTooBig(limit),
            None => regex::Error::Syntax(error.to_string()),
        };
        let nfa = NFA::compiler()
            .configure(NFA::config().nfa_size_limit(Some(max_size)))
            .build_from_hir(regex)
            .map_err(convert)?;
        // As in the `regex` crate, the DFA gives up if it keeps filling its cache.
        let config = DFA::config()
            .cache_capacity(REGEX_CACHE_SIZE)
            .unicode_word_boundary(true)
            .minimum_cache_clear_count(Some(3))
            .minimum_bytes_per_state(Some(10));
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa.clone());
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            dfa: dfa.ok(),
            backtracker: BoundedBacktracker::new_from_nfa(nfa.clone()).map_err(convert)?,
            pike_vm: PikeVM::new_from_nfa(nfa).map_err(convert)?,
        })
    }

    pub(super) fn is_match(&self, input: Input<'_>) -> bool {
        let input = input.earliest(true);
        (self.run_dfa(&input)).unwrap_or_else(|| self.run_nfa(&input, &mut []))
    }

    /// Returns whether the regex matches. If it does, `slots` has the bounds of its groups.
    pub(super) fn find_groups(&self, input: Input<'_>, slots: &mut [Slot]) -> bool {
        let used = self.nfa().group_info().slot_len().min(slots.len());
        self.run_dfa(&input.clone().earliest(true)) != Some(false)
            && self.run_nfa(&input, &mut slots[..used])
    }

    /// Returns `None` if the NFA must decide.
    fn run_dfa(&self, input: &Input<'_>) -> Option<bool> {
        let dfa = self.dfa.as_ref()?;
        let search =
            |cache: &mut dfa::Cache| Some(dfa.try_search_fwd(cache, input).ok()?.is_some());
        DFA_CACHES.with_borrow_mut(|caches| {
            if let Some(cache) = caches.by_id.get_mut(&self.id) {
                return search(cache);
            }
            let work = (self.nfa().states().len()).saturating_mul(input.get_span().len());
            caches.make_room(work > MAX_CHEAP_WORK).then_some(())?;
            search(caches.by_id.entry(self.id).or_insert(dfa.create_cache()))
        })
    }

    fn run_nfa(&self, input: &Input<'_>, slots: &mut [Slot]) -> bool {
        let backtracked = BACKTRACKER_CACHE.with_borrow_mut(|cache| {
            let cache = cache.get_or_insert_with(|| self.backtracker.create_cache());
            cache.reset(&self.backtracker);
            self.backtracker.try_search_slots(cache, input, slots)
        });
        let found = backtracked.unwrap_or_else(|_| {
            (self.pike_vm).search_slots(&mut self.pike_vm.create_cache(), input, slots)
        });
        found.is_some()
    }

    fn nfa(&self) -> &NFA {
        self.pike_vm.get_nfa()
    }
}

impl DfaCaches {
    /// Returns whether a cache may be added. A cheap search evicts nothing. Otherwise a scan of
    /// many regexes would build every DFA again for each request.
    fn make_room(&mut self, is_costly: bool) -> bool {
        if self.by_id.len() < MAX_DFA_CACHES {
            return true;
        }
        self.misses += 1;
        if self.misses >= MISSES_PER_RESET {
            *self = Self::default();
        } else if is_costly && let Some(&any) = self.by_id.keys().next() {
            self.by_id.remove(&any);
        }
        self.by_id.len() < MAX_DFA_CACHES
    }
}
