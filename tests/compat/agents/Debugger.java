import com.sun.jdi.BooleanValue;
import com.sun.jdi.Bootstrap;
import com.sun.jdi.ClassType;
import com.sun.jdi.LocalVariable;
import com.sun.jdi.Location;
import com.sun.jdi.ObjectReference;
import com.sun.jdi.StackFrame;
import com.sun.jdi.StringReference;
import com.sun.jdi.ThreadReference;
import com.sun.jdi.Value;
import com.sun.jdi.VirtualMachine;
import com.sun.jdi.connect.ListeningConnector;
import com.sun.jdi.event.ClassPrepareEvent;
import com.sun.jdi.event.Event;
import com.sun.jdi.event.ExceptionEvent;
import com.sun.jdi.event.LocatableEvent;
import com.sun.jdi.event.MethodExitEvent;
import com.sun.jdi.event.ModificationWatchpointEvent;
import com.sun.jdi.event.VMDeathEvent;
import com.sun.jdi.event.VMStartEvent;
import com.sun.jdi.request.EventRequest;
import com.sun.jdi.request.EventRequestManager;
import com.sun.jdi.request.StepRequest;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;

/** Debugs Debuggee under the command that its arguments give, and prints all that it sees. */
public class Debugger {
    static final Queue<Event> events = new ArrayDeque<>();
    static VirtualMachine vm;
    static EventRequestManager requests;
    static ThreadReference main;

    public static void main(String[] args) throws Exception {
        ListeningConnector connector = Bootstrap.virtualMachineManager().listeningConnectors().stream()
                .filter(it -> it.transport().name().equals("dt_socket")).findAny().orElseThrow();
        var settings = connector.defaultArguments();
        settings.get("localAddress").setValue("127.0.0.1");
        settings.get("timeout").setValue("60000");
        List<String> command = new ArrayList<>(List.of(args));
        command.add("-agentlib:jdwp=transport=dt_socket,address=" + connector.startListening(settings));
        command.add("Debuggee");
        Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
        try {
            vm = connector.accept(settings);
            requests = vm.eventRequestManager();
            debug();
        } catch (Exception e) {
            process.toHandle().destroyForcibly();
            e.printStackTrace();
        }
        System.out.print(new String(process.getInputStream().readAllBytes()));
        System.out.println(process.waitFor());
    }

    static void debug() throws Exception {
        main = ((VMStartEvent) vm.eventQueue().remove().iterator().next()).thread();
        System.out.println(main.name() + " in " + main.threadGroup().name() + " in " + vm.topLevelThreadGroups().get(0).name());
        var loading = requests.createClassPrepareRequest();
        loading.addClassFilter("Debuggee");
        loading.enable();
        ClassType type = (ClassType) ((ClassPrepareEvent) next()).referenceType();
        vm.resume();
        while (!((BooleanValue) type.getValue(type.fieldByName("isReady"))).value()) Thread.sleep(10);

        // JDI drops an event that overtakes the reply to its request, so nothing may run meanwhile.
        vm.suspend();
        EventRequest breakpoint = requests.createBreakpointRequest(type.methodsByName("square").get(0).location());
        breakpoint.addCountFilter(1);
        breakpoint.enable();
        show(next());
        requests.deleteEventRequest(breakpoint);
        type.setValue(type.fieldByName("mayGoOn"), vm.mirrorOf(true));
        breakpoint = requests.createBreakpointRequest(type.methodsByName("mix").get(0).location());
        breakpoint.enable();
        show(next());
        requests.deleteEventRequest(breakpoint);
        System.out.println(text(main.frame(0).thisObject()) + " " + main.frameCount());
        step(StepRequest.STEP_OVER, StepRequest.STEP_INTO, StepRequest.STEP_OUT, StepRequest.STEP_OVER, StepRequest.STEP_OVER);
        System.out.println(main.ownedMonitors().equals(List.of(type.getValue(type.fieldByName("lock")))));
        System.out.println(text(type.invokeMethod(main, type.methodsByName("describe").get(0), List.of(), 0)));
        StackFrame frame = main.frame(0);
        frame.setValue(frame.visibleVariableByName("total"), vm.mirrorOf(1L << 40));
        frame.setValue(frame.visibleVariableByName("ratio"), vm.mirrorOf(100.5));
        System.out.println(frame.visibleVariableByName("words").genericSignature());
        step(StepRequest.STEP_OVER, StepRequest.STEP_OVER, StepRequest.STEP_OVER);

        // An exception ends the frame that is being stepped over.
        breakpoint = requests.createBreakpointRequest(type.methodsByName("fail").get(0).location());
        breakpoint.enable();
        show(next());
        requests.deleteEventRequest(breakpoint);
        step(StepRequest.STEP_OVER, StepRequest.STEP_OVER, StepRequest.STEP_OVER);

        var entries = requests.createMethodEntryRequest();
        var exits = requests.createMethodExitRequest();
        var exceptions = requests.createExceptionRequest(null, true, true);
        entries.addClassFilter("Debuggee");
        exits.addClassFilter("Debuggee");
        exceptions.addClassFilter("Debuggee");
        List.of(entries, exits, exceptions).forEach(EventRequest::enable);
        requests.createAccessWatchpointRequest(type.fieldByName("sum")).enable();
        requests.createModificationWatchpointRequest(type.fieldByName("sum")).enable();
        requests.createModificationWatchpointRequest(type.fieldByName("label")).enable();
        for (Event event = next(); !(event instanceof VMDeathEvent); event = next()) {
            show(event);
            if (event instanceof MethodExitEvent exit) System.out.println("returns " + text(exit.returnValue()));
            if (event instanceof ModificationWatchpointEvent write) {
                System.out.println(write.field() + " of " + text(write.object()) + " becomes " + write.valueToBe());
            }
            if (event instanceof ExceptionEvent thrown) {
                System.out.println(text(thrown.exception()) + " is caught at " + place(thrown.catchLocation()));
                if (thrown.catchLocation() == null) requests.deleteEventRequests(List.of(entries, exits));
            }
        }
    }

    static void step(int... depths) throws Exception {
        for (int depth : depths) {
            StepRequest step = requests.createStepRequest(main, StepRequest.STEP_LINE, depth);
            step.enable();
            show(next());
            requests.deleteEventRequest(step);
        }
    }

    static Event next() throws InterruptedException {
        if (events.isEmpty()) {
            vm.resume();
            events.addAll(vm.eventQueue().remove(60_000));
        }
        return events.remove();
    }

    static void show(Event event) throws Exception {
        StringBuilder line = new StringBuilder(event.getClass().getSimpleName() + " " + place(((LocatableEvent) event).location()));
        StackFrame frame = main.frame(0);
        for (LocalVariable variable : frame.visibleVariables()) {
            // Optimised code keeps no variable that it does not need.
            if (!frame.location().method().name().equals("main")) line.append(" " + variable.name() + "=" + text(frame.getValue(variable)));
        }
        System.out.println(line);
    }

    static String place(Location location) {
        return location == null ? "none" : location.method().name() + ":" + location.lineNumber() + "@" + location.codeIndex();
    }

    static String text(Value value) {
        return value instanceof ObjectReference && !(value instanceof StringReference) ? value.type().name() : String.valueOf(value);
    }
}
