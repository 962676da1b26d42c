//! Which rules hear of what. Calling a rule that has nothing to do costs about as much as most
//! rules' work, so each is left out wherever it can be.

use trace_lint_trace::api::{Api, CommandKind, ObjectKind};

use crate::{Context, Rule};

#[derive(Clone, Copy)]
pub(crate) enum Topic {
    /// What every rule hears.
    Rare,
    Wait,
    Call(Api),
    Created(ObjectKind),
    Released(ObjectKind),
    Command(CommandKind),
}

impl Topic {
    /// In order of [`Self::index`].
    fn all() -> impl Iterator<Item = Self> {
        ([Self::Rare, Self::Wait].into_iter())
            .chain(Api::ALL.iter().copied().map(Self::Call))
            .chain(ObjectKind::ALL.map(Self::Created))
            .chain(ObjectKind::ALL.map(Self::Released))
            .chain(CommandKind::ALL.map(Self::Command))
    }

    #[inline]
    fn index(self) -> usize {
        const CREATED: usize = 2 + Api::ALL.len();
        match self {
            Self::Rare => 0,
            Self::Wait => 1,
            Self::Call(api) => 2 + api as usize,
            Self::Created(kind) => CREATED + kind as usize,
            Self::Released(kind) => CREATED + ObjectKind::COUNT + kind as usize,
            Self::Command(kind) => CREATED + 2 * ObjectKind::COUNT + kind as usize,
        }
    }

    fn concerns(self, rule: &dyn Rule) -> bool {
        match self {
            Self::Rare | Self::Wait => true,
            Self::Call(api) => rule.watches(api),
            Self::Created(kind) | Self::Released(kind) => rule.tracks(kind),
            Self::Command(kind) => rule.follows(kind),
        }
    }
}

/// What the rule of this index asks for.
pub(crate) enum Request {
    /// To hear no more of the current topic.
    Leave(usize),
    /// To be asked again what concerns it.
    Renew(usize),
}

/// By topic, the indices of the rules in ascending order.
pub(crate) struct Subscriptions(Vec<Vec<usize>>);

impl Subscriptions {
    pub fn new(rules: &[Box<dyn Rule>]) -> Self {
        let concerned = |topic: Topic| {
            (0..rules.len()).filter(|&index| topic.concerns(rules[index].as_ref())).collect()
        };
        Self(Topic::all().map(concerned).collect())
    }

    #[inline]
    pub fn of(&self, topic: Topic) -> &[usize] {
        &self.0[topic.index()]
    }

    #[cold]
    pub fn change(&mut self, current: Topic, requests: &mut Vec<Request>, rules: &[Box<dyn Rule>]) {
        for request in requests.drain(..) {
            match request {
                Request::Leave(rule) => self.0[current.index()].retain(|&other| other != rule),
                Request::Renew(rule) => {
                    for (topic, chosen) in Topic::all().zip(&mut self.0) {
                        if let Err(position) = chosen.binary_search(&rule)
                            && topic.concerns(rules[rule].as_ref())
                        {
                            chosen.insert(position, rule);
                        }
                    }
                }
            }
        }
    }
}

/// Lets a rule select less until the program first does what the rule is about.
#[derive(Clone, Copy, Default)]
pub(crate) struct Interest(bool);

impl Interest {
    pub fn is_roused(self) -> bool {
        self.0
    }

    /// From the next hook on, the rule also gets what it selects now.
    #[inline]
    pub fn rouse(&mut self, cx: &mut Context) {
        if !std::mem::replace(&mut self.0, true) {
            cx.requests.push(Request::Renew(cx.rule));
        }
    }
}

#[test]
fn every_topic_has_its_own_index() {
    assert!(Topic::all().enumerate().all(|(position, topic)| topic.index() == position));
}
