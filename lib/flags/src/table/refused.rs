//! Flags whose purpose would be silently defeated. Setting one stops the VM with the reason given here.

declare! {
    Refused, from super::obeyed::END;

    StartFlightRecording: ccstr = "", "product" => "Merapi has no flight recorder, so nothing would be recorded.";
    EnableJVMCI: bool = false, "JVMCI experimental" => "Merapi has no JVMCI.";
    EnableJVMCIProduct: bool = false, "JVMCI experimental" => "Merapi has no JVMCI.";
    UseJVMCICompiler: bool = false, "JVMCI experimental" => "Merapi has no JVMCI, so the compiler would not run.";
    AllocateHeapAt: ccstr = "", "product" => "Merapi cannot place its heap in a file.";
    ExtendedDTraceProbes: bool = false, "product" => "Merapi has no DTrace probes.";
    DTraceAllocProbes: bool = false, "product" => "Merapi has no DTrace probes.";
    DTraceMethodProbes: bool = false, "product" => "Merapi has no DTrace probes.";
    DTraceMonitorProbes: bool = false, "product" => "Merapi has no DTrace probes.";
    WhiteBoxAPI: bool = false, "diagnostic" => "Merapi has no white-box test interface.";
}
