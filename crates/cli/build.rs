//! Builds the kernels of `selftest`, and embeds the agent if the `embed` feature asks for that.

#[path = "kernels/build.rs"]
mod kernels;

fn main() -> anyhow::Result<()> {
    kernels::build()?;
    rocr_debug_launcher::embed("rocr-debug-agent", "librocr_debug_agent64.so");
    Ok(())
}
