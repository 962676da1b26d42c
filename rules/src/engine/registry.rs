use crate::{
    Meta, Rule, build, correctness, kernels, lifetime, portability, synchronization, transfers,
};

#[derive(Clone, Copy)]
pub struct Entry {
    pub meta: &'static Meta,
    pub(crate) new: fn() -> Box<dyn Rule>,
}

impl Entry {
    pub const fn of<R: Rule + Default + 'static>(meta: &'static Meta) -> Self {
        Self { meta, new: || Box::new(R::default()) }
    }
}

/// Lists a module's rules: each is a file with a `META` and a type that implements [`Rule`].
macro_rules! rules {
    ($($module:ident::$rule:ident,)*) => {
        pub(crate) const RULES: &[crate::Entry] =
            &[$(crate::Entry::of::<$module::$rule>(&$module::META)),*];
    };
}
pub(crate) use rules;

/// The rules that can run. The default has the built-in ones.
#[derive(Clone)]
pub struct Registry(Vec<Entry>);

impl Default for Registry {
    fn default() -> Self {
        let modules = [
            correctness::RULES,
            lifetime::RULES,
            synchronization::RULES,
            transfers::RULES,
            kernels::RULES,
            build::RULES,
            portability::RULES,
        ];
        Self(modules.concat())
    }
}

impl Registry {
    /// Adds a rule, in place of any with the same id.
    pub fn register(&mut self, entry: Entry) {
        self.0.retain(|known| known.meta.id != entry.meta.id);
        self.0.push(entry);
    }

    pub fn get(&self, id: &str) -> Option<&'static Meta> {
        self.rules().find(|meta| meta.id == id)
    }

    pub fn rules(&self) -> impl Iterator<Item = &'static Meta> + '_ {
        self.0.iter().map(|entry| entry.meta)
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_is_named_and_documented() {
        let registry = Registry::default();
        for rule in registry.rules() {
            assert_eq!(
                registry.rules().filter(|other| other.id == rule.id).count(),
                1,
                "{}",
                rule.id
            );
            assert!(
                rule.id.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-'),
                "{}",
                rule.id
            );
            assert!(rule.supersedes.iter().all(|id| registry.get(id).is_some()), "{}", rule.id);
            for text in [rule.summary, rule.why, rule.fix, rule.silent_when, rule.basis] {
                assert!(text.len() > 10 && text.ends_with('.'), "{}: {text}", rule.id);
            }
        }
    }
}
