//! Where each release of CPython keeps a thread's frames, on x86-64 and with the GIL.
//!
//! The offsets are those of its headers: `cpython/pystate.h`, `cpython/code.h`, and
//! `cpython/frameobject.h`, `internal/pycore_frame.h` or `pycore_interpframe_structs.h`.

/// Offsets in bytes.
pub struct Layout {
    pub minor: u32,
    /// `PyThreadState.cframe`, where the top frame is reached through that.
    pub cframe: Option<usize>,
    /// `frame` or `current_frame`, of the thread state or of its `cframe`.
    pub top: usize,
    /// A frame's `f_back` or `previous`.
    pub caller: usize,
    /// A frame's `f_code` or `f_executable`.
    pub code: usize,
    /// A frame's `f_lasti`, `prev_instr` or `instr_ptr`.
    pub position: usize,
    pub frames: Frames,
    /// `co_filename`.
    pub file: usize,
    /// `co_qualname`, or `co_name` where there is none.
    pub function: usize,
    /// `PyCode_Type.tp_basicsize`. From 3.11 the instructions follow.
    pub code_size: usize,
    /// The sizes of `PyASCIIObject` and `PyCompactUnicodeObject`, which the characters follow.
    pub text: [usize; 2],
}

#[derive(Clone, Copy)]
pub enum Frames {
    /// Each is an object, which has a native frame of its own.
    Objects {
        /// The bytes that one step of `f_lasti` stands for.
        scale: i32,
    },
    /// Each is a `_PyInterpreterFrame`.
    Records {
        owner: usize,
        /// Without it, a native frame begins with a record that has no code.
        is_entry: Option<usize>,
        /// A code object's `_co_firsttraceable`.
        first_traceable: usize,
    },
}

/// The same in all releases.
pub const OBJECT_TYPE: usize = 8;
pub const TYPE_BASIC_SIZE: usize = 32;
pub const TYPE_DEALLOCATOR: usize = 48;
pub const TEXT_LENGTH: usize = 16;
pub const TEXT_STATE: usize = 32;
/// `co_firstlineno`, before 3.11.
pub const CODE_FIRST_LINE: usize = 40;
pub const OWNED_BY_GENERATOR: u8 = 1;
/// This owner and higher ones mark the interpreter's own records.
pub const OWNED_BY_INTERPRETER: u8 = 3;

const PYTHON_3_9: Layout = Layout {
    minor: 9,
    cframe: None,
    top: 24,
    caller: 24,
    code: 32,
    position: 104,
    frames: Frames::Objects { scale: 1 },
    file: 104,
    function: 112,
    code_size: 176,
    text: [48, 72],
};

const PYTHON_3_10: Layout = Layout {
    minor: 10,
    position: 96,
    frames: Frames::Objects { scale: 2 },
    ..PYTHON_3_9
};

const PYTHON_3_11: Layout = Layout {
    minor: 11,
    cframe: Some(56),
    top: 8,
    caller: 48,
    position: 56,
    frames: Frames::Records {
        owner: 69,
        is_entry: Some(68),
        first_traceable: 168,
    },
    file: 112,
    function: 128,
    code_size: 184,
    ..PYTHON_3_9
};

const fn records(owner: usize, first_traceable: usize) -> Frames {
    Frames::Records {
        owner,
        is_entry: None,
        first_traceable,
    }
}

const PYTHON_3_12: Layout = Layout {
    minor: 12,
    top: 0,
    caller: 8,
    code: 0,
    frames: records(70, 176),
    code_size: 192,
    text: [40, 56],
    ..PYTHON_3_11
};

const PYTHON_3_13: Layout = Layout {
    minor: 13,
    cframe: None,
    top: 72,
    frames: records(70, 184),
    code_size: 200,
    ..PYTHON_3_12
};

const PYTHON_3_14: Layout = Layout {
    minor: 14,
    frames: records(74, 192),
    code_size: 208,
    ..PYTHON_3_13
};

static LAYOUTS: [Layout; 6] = [
    PYTHON_3_9,
    PYTHON_3_10,
    PYTHON_3_11,
    PYTHON_3_12,
    PYTHON_3_13,
    PYTHON_3_14,
];

/// The layout for a text of `Py_GetVersion`, or why there is none.
pub fn of(version: &str) -> Result<&'static Layout, String> {
    let number = version.split(' ').next().unwrap_or_default();
    if version.contains("free-threading") {
        return Err(format!("Python {number} is a free-threaded build"));
    }
    // Layouts change until the first release candidate. A `+` marks a build between two releases.
    let minor = match number.trim_end_matches('+').split('.').collect::<Vec<_>>()[..] {
        ["3", minor, patch] if patch.parse::<u32>().is_ok() => minor.parse().ok(),
        _ => None,
    };
    let known = LAYOUTS.iter().find(|it| Some(it.minor) == minor);
    known.ok_or_else(|| format!("Python {number} is none of the releases 3.9 to 3.14"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_releases_with_the_gil_are_known() {
        let minor = |version| of(version).map(|it| it.minor).ok();
        assert_eq!(minor("3.10.4 (main, Apr  2 2022) [GCC 11.2.0]"), Some(10));
        assert_eq!(minor("3.12.1+ (heads/3.12)"), Some(12));
        for unknown in [
            "3.8.20 (default)",
            "3.15.0 (main)",
            "3.14.0a3 (main)",
            "3.13.1 experimental free-threading build (main)",
            "2.7.18",
            "3.1",
            "",
        ] {
            assert_eq!(minor(unknown), None, "{unknown}");
        }
    }
}
