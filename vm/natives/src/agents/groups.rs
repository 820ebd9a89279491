//! What agents ask about thread groups. It takes no lock, since a suspended thread may hold a group's.

use std::ffi::c_char;

use merapi_runtime::threading::{fields, lifecycle};
use merapi_runtime::{Handle, Reference, Thread, known, strings};

use super::environment::Environment;
use super::interface::{Error, Out, Outcome, c_string};
use crate::entry::JniRef;

known! {
    GROUP = "java/lang/ThreadGroup" {
        NAME: Reference = "name",
        MAX_PRIORITY: i32 = "maxPriority",
        IS_DAEMON: u8 = "daemon",
    }
}

#[repr(C)]
pub struct GroupInfo {
    parent: JniRef,
    name: *mut c_char,
    max_priority: i32,
    is_daemon: u8,
}

fn checked(group: Option<Handle>) -> Outcome<Handle> {
    group.filter(|it| known::THREAD_GROUP_CLASS.is_supertype_of(it.class())).ok_or(Error::INVALID_THREAD_GROUP)
}

fn parent_of(thread: &Thread, group: Handle) -> Option<Handle> {
    group.reference(thread, &known::THREAD_GROUP_PARENT)
}

/// The groups that have this parent, and a live thread somewhere below them.
fn children_of(thread: &Thread, parent: Option<Handle>) -> Vec<Handle> {
    let ancestry = |it| std::iter::successors(fields::GROUP.reference(thread, it), |&group| parent_of(thread, group));
    let mut children = Vec::<Handle>::new();
    for group in lifecycle::all_objects(thread).into_iter().flat_map(ancestry) {
        let is_child = parent_of(thread, group).map(Handle::raw) == parent.map(Handle::raw);
        if is_child && !children.iter().any(|other| other.is_same(group)) {
            children.push(group);
        }
    }
    children
}

functions! {
    13 GetTopThreadGroups => |_, (thread, results), count: Out<i32>, array: Out<*mut JniRef>| {
        results.hand_over(&children_of(thread, None), count, array)
    }
    14 GetThreadGroupInfo => |_, (thread, results), group: Option<Handle>, info: Out<GroupInfo>| {
        let (group, place) = (checked(group)?, info.place()?);
        // SAFETY: it is a field of the agent's structure.
        unsafe { results.put(&raw mut (*place).parent, parent_of(thread, group)) };
        let name = c_string(&group.get(thread).reference(&NAME).map(strings::to_modified_utf8).unwrap_or_default())?;
        info.set(GroupInfo { parent: JniRef::NULL, name, max_priority: group.read(&MAX_PRIORITY), is_daemon: group.read(&IS_DAEMON) })
    }
    15 GetThreadGroupChildren => |_, (thread, results), group: Option<Handle>, thread_count: Out<i32>, threads: Out<*mut JniRef>, group_count: Out<i32>, groups: Out<*mut JniRef>| {
        let (group, mut members) = (checked(group)?, lifecycle::all_objects(thread));
        members.retain(|&it| fields::GROUP.reference(thread, it).is_some_and(|own| own.is_same(group)));
        results.hand_over(&members, thread_count, threads)?;
        results.hand_over(&children_of(thread, Some(group)), group_count, groups)
    }
}
