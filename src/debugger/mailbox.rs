//! `_r_rocm_debug_mailbox`: how the gdb script asks the reporting thread a question.
//!
//! The script writes the question, raises `asked`, wakes the thread through `pipe`, and resumes it
//! up to a breakpoint at `stop`. So gdb calls no function, which it cannot do on every CPU, and the
//! program's own threads stay where they are. `probes/rocm.py` has the same layout.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

const QUESTION_SIZE: usize = 128;

#[repr(C)]
struct Mailbox {
    /// Changes with the layout, or with the meaning of a question.
    version: u64,
    stop: extern "C" fn(),
    /// The kernel's id of the reporting thread, or 0 while there is none.
    thread: AtomicU32,
    /// The descriptor that wakes it; all ones while the program has closed that.
    pipe: AtomicU32,
    /// The numbers of the last question and of the last answer.
    asked: AtomicU64,
    answered: AtomicU64,
    /// Not 0 if the answer is an error message.
    refused: AtomicU64,
    /// UTF-8: the answer at `stop`, and a note at `gpu_incident` and `gpu_user_breakpoint`.
    text: AtomicU64,
    text_size: AtomicU64,
    /// Padded with zeros.
    question: [AtomicU8; QUESTION_SIZE],
}

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static _r_rocm_debug_mailbox: Mailbox = Mailbox {
    version: 1,
    stop,
    thread: AtomicU32::new(0),
    pipe: AtomicU32::new(0),
    asked: AtomicU64::new(0),
    answered: AtomicU64::new(0),
    refused: AtomicU64::new(0),
    text: AtomicU64::new(0),
    text_size: AtomicU64::new(0),
    question: [const { AtomicU8::new(0) }; QUESTION_SIZE],
};
use _r_rocm_debug_mailbox as MAILBOX;

static SHOWING: AtomicBool = AtomicBool::new(false);

#[inline(never)]
extern "C" fn stop() {
    // Keeps the linker from folding this into another empty function.
    std::hint::black_box(&MAILBOX.answered);
}

/// Says which thread answers, and how to wake it.
pub fn open(thread: u32, pipe: Option<u32>) {
    MAILBOX.pipe.store(pipe.unwrap_or(u32::MAX), SeqCst);
    MAILBOX.thread.store(thread, SeqCst);
}

/// Says that none does.
pub fn close() {
    MAILBOX.thread.store(0, SeqCst);
}

/// Whether a question is waiting.
pub fn has_question() -> bool {
    MAILBOX.asked.load(SeqCst) != MAILBOX.answered.load(SeqCst)
}

/// Answers questions until the debugger lets the thread go on without a new one.
pub fn answer_all(mut answer: impl FnMut(&str) -> Result<Vec<u8>, String>) {
    while has_question() {
        let number = MAILBOX.asked.load(SeqCst);
        let question = MAILBOX.question.each_ref().map(|byte| byte.load(SeqCst));
        let outcome = answer(String::from_utf8_lossy(&question).trim_end_matches('\0'));
        MAILBOX.refused.store(outcome.is_err().into(), SeqCst);
        MAILBOX.answered.store(number, SeqCst);
        show(&outcome.unwrap_or_else(String::into_bytes), || stop());
    }
}

/// Keeps `text` in the mailbox while the thread passes a `place` where a debugger may stop it.
pub fn show(text: &[u8], place: impl FnOnce()) {
    let address = text.as_ptr().expose_provenance() as u64;
    MAILBOX.text.store(address, SeqCst);
    MAILBOX.text_size.store(text.len() as u64, SeqCst);
    SHOWING.store(true, SeqCst);
    place();
    SHOWING.store(false, SeqCst);
    MAILBOX.text_size.store(0, SeqCst);
}

/// Whether the thread is at such a place. Only a debugger keeps it there, so it is not stuck.
pub fn is_showing() -> bool {
    SHOWING.load(SeqCst)
}
