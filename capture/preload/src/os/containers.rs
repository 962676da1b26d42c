//! State that survives a `fork` of the program, and stays bounded however long it runs.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

/// A map from handles, addresses or hashes.
pub type Map<V> = FxHashMap<u64, V>;

/// Makes one key for a [`Map`] out of several values.
#[inline]
pub fn key(values: impl Hash) -> u64 {
    FxBuildHasher.hash_one(values)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A map that starts afresh when it has `N` entries.
pub struct Cache<V, const N: usize>(Map<V>);

impl<V, const N: usize> Default for Cache<V, N> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<V, const N: usize> Cache<V, N> {
    #[inline]
    pub fn get(&self, key: u64) -> Option<&V> {
        self.0.get(&key)
    }

    #[inline]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.0.get_mut(&key)
    }

    #[inline]
    pub fn entry(&mut self, key: u64) -> Entry<'_, u64, V> {
        if self.0.len() == N && !self.0.contains_key(&key) {
            self.0.clear();
        }
        self.0.entry(key)
    }

    /// Returns the earlier value.
    pub fn insert(&mut self, key: u64, value: V) -> Option<V> {
        let earlier = self.remove(key);
        self.entry(key).insert_entry(value);
        earlier
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        self.0.remove(&key)
    }
}

/// A list that only grows. It has no lock, which a `fork` could leave held.
pub struct AppendOnly<T: 'static, const N: usize> {
    length: AtomicUsize,
    items: [OnceLock<&'static T>; N],
}

impl<T, const N: usize> AppendOnly<T, N> {
    pub const fn new() -> Self {
        Self { length: AtomicUsize::new(0), items: [const { OnceLock::new() }; N] }
    }

    /// Returns the item's index, or `None` if the list is full.
    pub fn push(&self, item: T) -> Option<usize> {
        let index = self.length.fetch_add(1, Relaxed);
        self.items.get(index)?.set(Box::leak(Box::new(item))).ok().map(|()| index)
    }

    pub fn get(&self, index: usize) -> Option<&'static T> {
        self.items.get(index)?.get().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &'static T)> {
        (0..self.length.load(Relaxed).min(N)).filter_map(|index| Some((index, self.get(index)?)))
    }
}

/// How many forks lie between this process and the one that loaded the library.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// Called in the child. Every [`PerProcess`] value is new from then on.
pub fn note_fork() {
    FORKS.fetch_add(1, Relaxed);
}

/// A static that a child process does not inherit, since its parent's threads may have held locks.
pub struct PerProcess<T>(AtomicPtr<(u64, OnceLock<T>)>);

impl<T: Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline]
    fn cell(&self) -> Result<&OnceLock<T>, *mut (u64, OnceLock<T>)> {
        let current = self.0.load(Acquire);
        // SAFETY: the pointer is null or leaked.
        match unsafe { current.as_ref() } {
            Some((forks, cell)) if *forks == FORKS.load(Relaxed) => Ok(cell),
            _ => Err(current),
        }
    }

    pub fn existing(&self) -> Option<&T> {
        self.cell().ok()?.get()
    }

    #[inline]
    pub fn get_or_init(&self, create: impl FnOnce() -> T) -> &T {
        loop {
            match self.cell() {
                Ok(cell) => return cell.get_or_init(create),
                Err(stale) => {
                    let fresh = Box::into_raw(Box::new((FORKS.load(Relaxed), OnceLock::new())));
                    let _ = self.0.compare_exchange(stale, fresh, AcqRel, Acquire);
                }
            }
        }
    }
}

impl<T: Default + Send> PerProcess<Mutex<T>> {
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(self.get_or_init(Mutex::default))
    }
}

#[test]
fn a_full_cache_starts_afresh() {
    let mut cache = Cache::<char, 2>::default();
    let earlier = [(1, 'a'), (2, 'b'), (2, 'c')].map(|(key, value)| cache.insert(key, value));
    assert_eq!((earlier, cache.get(1)), ([None, None, Some('b')], Some(&'a')));
    cache.insert(3, 'd');
    assert_eq!([cache.get(1), cache.get(3)], [None, Some(&'d')]);
}
