use std::num::NonZeroU32;

use super::ObjectId;
use super::object::Slot;

/// An object's serial number, and how often the map had been cleared.
type Key = (NonZeroU32, u32);

/// A value for each of many objects, in less memory and time than a hash map takes. An entry can
/// vanish once the model has forgotten its object.
#[derive(Debug)]
pub struct ObjectMap<T> {
    shelves: [Vec<Option<(Key, T)>>; Slot::SHELVES],
    clearings: u32,
}

impl<T> Default for ObjectMap<T> {
    fn default() -> Self {
        Self { shelves: Default::default(), clearings: 0 }
    }
}

impl<T> ObjectMap<T> {
    #[inline]
    pub fn get(&self, id: ObjectId) -> Option<&T> {
        let (key, value) = self.shelves[id.slot.shelf()].get(id.slot.position())?.as_ref()?;
        (*key == (id.serial, self.clearings)).then_some(value)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut T> {
        let (key, value) = self.shelves[id.slot.shelf()].get_mut(id.slot.position())?.as_mut()?;
        (*key == (id.serial, self.clearings)).then_some(value)
    }

    /// The model must still know the object.
    #[inline]
    pub fn get_or_insert_with(&mut self, id: ObjectId, new: impl FnOnce() -> T) -> &mut T {
        let (shelf, position) = (&mut self.shelves[id.slot.shelf()], id.slot.position());
        if shelf.len() <= position {
            shelf.resize_with(position + 1, || None);
        }
        let own = (id.serial, self.clearings);
        shelf[position].take_if(|(key, _)| *key != own);
        &mut shelf[position].get_or_insert_with(|| (own, new())).1
    }

    #[inline]
    pub fn remove(&mut self, id: ObjectId) -> Option<T> {
        let entry = self.shelves[id.slot.shelf()].get_mut(id.slot.position())?;
        entry.take_if(|(key, _)| *key == (id.serial, self.clearings)).map(|(_, value)| value)
    }

    /// Takes no time, since a trace can ask for it after every call.
    pub fn clear(&mut self) {
        self.clearings = self.clearings.wrapping_add(1);
    }
}

#[test]
fn nothing_is_inherited_from_an_earlier_object_or_from_before_a_clearing() {
    let id = |serial| ObjectId { serial: NonZeroU32::new(serial).unwrap(), slot: Slot::new(2, 7) };
    let mut map = ObjectMap::default();
    map.get_or_insert_with(id(1), || "old");
    assert_eq!((map.get(id(2)).copied(), map.remove(id(2))), (None, None));
    assert_eq!(*map.get_or_insert_with(id(1), || "other"), "old");
    assert_eq!(*map.get_or_insert_with(id(2), || "new"), "new");
    assert_eq!(map.get_mut(id(1)), None);
    map.clear();
    assert_eq!(map.get(id(2)), None);
    map.get_or_insert_with(id(2), || "again");
    assert_eq!(map.remove(id(2)), Some("again"));
}
