//! A stand-in for `libcuda.so.1`, and a program to use it with.
//!
//! Its cards have a finite memory, shared between processes and freed when they die. Contexts
//! cost memory, and pools grow in steps of 32 MiB and keep what is freed until they are trimmed.
//! Each entry of `CUDA_VISIBLE_DEVICES` names a card: by UUID, by index, or failing that the first.
//!
//! ```no_run
//! use fake_cuda::{Card, FakeCuda, Route};
//!
//! let fake = FakeCuda::install(vec![Card::new(16384)]);
//! let mut client = std::process::Command::new(fake.client(Route::Dlsym));
//! let output = client.args(["context", "alloc", "100", "info"]).output().unwrap();
//! assert_eq!(output.stdout, b"context: ok\nalloc: ok\ninfo: 16184 of 16384 MiB free\n");
//! ```
//!
//! # The client's commands
//!
//! The client needs no environment. It follows its arguments in order, and prints `COMMAND: ok`,
//! `COMMAND: out of memory` or `COMMAND: error N` for each. Sizes are in MiB.
//!
//! | Command | Effect |
//! |---|---|
//! | `device N` | Use this ordinal from now on; prints nothing |
//! | `context`, `release`, `reset` | Retain, release or reset the primary context |
//! | `create`, `destroy` | Create or destroy a context of its own |
//! | `alloc N`, `managed N`, `array N`, `array-2d N`, `vmm N` | Allocate |
//! | `async N`, `pool N`, `graph N` | Allocate from the default pool, a new pool or a new graph |
//! | `pitched N` | Rows of N MiB in all, whose padding doubles them |
//! | `mipmap N` | Two levels, of N MiB and half that |
//! | `captured N` | Allocate on a stream that is being captured, and instantiate the graph |
//! | `host-vmm N`, `host-pool N` | Allocate on the host |
//! | `free` | Free the latest allocation; for `vmm`, release its handle |
//! | `free-unknown` | Free, asynchronously, an address that was never allocated |
//! | `map`, `retain`, `unmap` | Map the latest `vmm`; get a handle from the mapping; unmap it |
//! | `fill N` | Allocate N at a time until refused; prints `fill: TOTAL MiB` |
//! | `info`, `nvml` | Print `info: FREE of TOTAL MiB free`, from CUDA or from NVML |
//! | `total` | Print `total: TOTAL MiB` |
//! | `threads N` | N threads allocate and free for a while |
//! | `fork` | A child follows the commands up to `exit`; its parent waits, then follows the rest |
//! | `exit` | End without freeing anything |
//! | `check` | End with status 1 if the previous call failed |
//! | `hold` | Print `hold`, and sleep until killed |
//! | `wait` | Print `wait`, and read a line from standard input |
//! | `until PATH` | Sleep until the file exists |
//! | `churn N` | Print `churn`, and allocate and free N until killed |
//! | `time N`, `time-async N` | Print the nanoseconds to allocate and to free, over N of each |

mod install;
mod library;

pub use install::{Card, FakeCuda, Route};
