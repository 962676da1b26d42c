//! Shares the time that each scenario gains among the findings whose fixes it has.

use rustc_hash::FxHashMap;

use super::cost::SCENARIOS;
use super::markers::Scope;
use crate::time_report::FindingKey;

/// Past this, savings are no longer told apart by marked range.
const MAX_SCOPED_ENTRIES: usize = 1 << 16;

/// The savings of one finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Account(u32);

/// An account's savings in one marked range.
#[derive(Clone, Copy, Debug)]
pub(super) struct EntryId(u32);

/// What a finding's fix is worth, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Balance {
    /// Wall time. `None` where the trace supports no estimate.
    pub saved: Option<u64>,
    /// The time that the fix removes, hidden or not. Without an estimate, the time that it could.
    pub at_stake: u64,
}

#[derive(Default)]
struct Book {
    entries: Vec<EntryId>,
    /// How many more occurrences it takes to be a finding.
    lacking: u64,
    is_void: bool,
    /// Its occurrences may be those of a benchmark.
    is_in_doubt: bool,
    finding: Option<FindingKey>,
    /// Claims with an estimate, less those without.
    support: i64,
    at_stake: f64,
}

struct Entry {
    account: Account,
    scope: Scope,
    scenario: usize,
    saved: f64,
    /// The time removed since the last settlement.
    weight: f64,
}

#[derive(Default)]
struct Pool {
    /// The scenario's gain at the last settlement.
    gain: f64,
    /// The entries that a change in the gain is put down to.
    members: Vec<EntryId>,
    is_settled: bool,
}

#[derive(Default)]
pub struct Ledger {
    books: Vec<Book>,
    entries: Vec<Entry>,
    scoped: FxHashMap<(Account, Scope), EntryId>,
    pools: [Pool; SCENARIOS],
    /// Time that is saved on steps that were simulated before their fault showed.
    late: Vec<(EntryId, f64)>,
}

impl Ledger {
    /// For a finding that takes `occurrences`.
    pub fn open(&mut self, occurrences: u64) -> Account {
        let account = Account(self.books.len() as u32);
        self.books.push(Book { lacking: occurrences, ..Book::default() });
        self.add_entry(account, Scope::NONE);
        account
    }

    #[inline]
    fn book(&mut self, account: Account) -> &mut Book {
        &mut self.books[account.0 as usize]
    }

    #[inline]
    pub fn count(&mut self, account: Account) {
        let book = self.book(account);
        book.lacking = book.lacking.saturating_sub(1);
    }

    /// There will be no finding, so other rules may have the time.
    pub fn void(&mut self, account: Account) {
        self.book(account).is_void = true;
    }

    /// An account that is still in doubt at the end is void.
    pub fn doubt(&mut self, account: Account) {
        self.book(account).is_in_doubt = true;
    }

    #[inline]
    pub fn is_in_doubt(&self, account: Account) -> bool {
        self.books[account.0 as usize].is_in_doubt
    }

    pub fn lift_doubt(&mut self, account: Account) {
        self.book(account).is_in_doubt = false;
    }

    pub fn mark_reported(&mut self, account: Account, finding: FindingKey) {
        self.book(account).finding = Some(finding);
    }

    fn add_entry(&mut self, account: Account, scope: Scope) -> EntryId {
        let id = EntryId(self.entries.len() as u32);
        self.entries.push(Entry { account, scope, scenario: 0, saved: 0.0, weight: 0.0 });
        self.book(account).entries.push(id);
        id
    }

    /// Notes a claim that has an estimate, and says where it is to be booked.
    #[inline]
    pub(super) fn entry(&mut self, account: Account, scope: Scope) -> EntryId {
        self.book(account).support += 1;
        let unscoped = self.book(account).entries[0];
        if scope == Scope::NONE {
            return unscoped;
        }
        match self.scoped.get(&(account, scope)) {
            Some(&known) => known,
            None if self.scoped.len() == MAX_SCOPED_ENTRIES => unscoped,
            None => {
                let id = self.add_entry(account, scope);
                self.scoped.insert((account, scope), id);
                id
            }
        }
    }

    /// Notes time of which an unknown part could be saved.
    pub(super) fn add_unknown(&mut self, account: Account, ns: f32) {
        let book = self.book(account);
        book.support -= 1;
        book.at_stake += f64::from(ns);
    }

    pub(super) fn add_late(&mut self, account: Account, ns: f32) {
        let entry = self.entry(account, Scope::NONE);
        self.book(account).at_stake += f64::from(ns);
        match self.late.iter_mut().find(|(known, _)| known.0 == entry.0) {
            Some((_, sum)) => *sum += f64::from(ns),
            None => self.late.push((entry, ns.into())),
        }
    }

    #[inline]
    pub(super) fn is_void(&self, entry: EntryId) -> bool {
        self.books[self.entries[entry.0 as usize].account.0 as usize].is_void
    }

    /// A fix takes `ns` off a step in this scenario and the later ones.
    #[inline]
    pub(super) fn add(&mut self, id: EntryId, scenario: usize, ns: f32) {
        let pool = &mut self.pools[scenario];
        if std::mem::take(&mut pool.is_settled) {
            pool.members.drain(..).for_each(|old| self.entries[old.0 as usize].weight = 0.0);
        }
        let entry = &mut self.entries[id.0 as usize];
        if entry.weight == 0.0 {
            pool.members.push(id);
        }
        entry.scenario = scenario;
        // A removed wait can gain time though it took none itself.
        entry.weight += f64::from(ns.max(1.0));
        self.books[entry.account.0 as usize].at_stake += f64::from(ns.max(0.0));
    }

    /// `elapsed` is how long the program has taken so far in each scenario.
    #[inline]
    pub(super) fn settle(&mut self, elapsed: &[f64; SCENARIOS]) {
        for (pool, pair) in self.pools[1..].iter_mut().zip(elapsed.windows(2)) {
            let gain = pair[0] - pair[1];
            let change = gain - std::mem::replace(&mut pool.gain, gain);
            pool.is_settled = true;
            if change == 0.0 {
                continue;
            }
            let total: f64 = pool.members.iter().map(|id| self.entries[id.0 as usize].weight).sum();
            for id in &pool.members {
                let entry = &mut self.entries[id.0 as usize];
                entry.saved += change * entry.weight / total;
            }
        }
    }

    /// No more occurrences will come.
    pub(super) fn void_unproven(&mut self) {
        for book in &mut self.books {
            book.is_void |= book.lacking > 0 || book.is_in_doubt;
        }
    }

    /// A gain can be lost again behind another queue or thread, and the loss be put down to another
    /// entry. So the shares are scaled to add up to what the scenario gains in the end.
    pub(super) fn close(&mut self) {
        let mut sums = [0.0; SCENARIOS];
        for entry in &mut self.entries {
            entry.saved = entry.saved.max(0.0);
            sums[entry.scenario] += entry.saved;
        }
        for entry in self.entries.iter_mut().filter(|entry| entry.saved > 0.0) {
            entry.saved *= (self.pools[entry.scenario].gain / sums[entry.scenario]).clamp(0.0, 1.0);
        }
        for (id, ns) in self.late.drain(..) {
            self.entries[id.0 as usize].saved += ns;
        }
    }

    /// `None` for a void account. Ask once the trace has ended.
    pub fn balance(&self, account: Account) -> Option<Balance> {
        let book = Some(&self.books[account.0 as usize]).filter(|book| !book.is_void)?;
        let saved: f64 = book.entries.iter().map(|id| self.entries[id.0 as usize].saved).sum();
        Some(Balance {
            saved: (book.support > 0).then_some(saved.round() as u64),
            at_stake: book.at_stake as u64,
        })
    }

    /// The savings of the reported findings, by where they arise.
    pub(super) fn reported(&self) -> impl Iterator<Item = (FindingKey, Scope, u64)> + '_ {
        self.entries.iter().filter_map(|entry| {
            let book =
                Some(&self.books[entry.account.0 as usize]).filter(|book| book.support > 0)?;
            Some((book.finding?, entry.scope, entry.saved.round() as u64))
        })
    }
}
