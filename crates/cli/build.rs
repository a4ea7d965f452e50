//! Embeds the agent, if the `embed` feature asks for that.

fn main() {
    rocr_debug_launcher::embed("rocr-debug-agent", "librocr_debug_agent64.so");
}
