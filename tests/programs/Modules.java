import static support.Check.all;
import static support.Check.hot;
import static support.Check.once;
import static support.Check.thrown;

import java.lang.module.Configuration;
import java.lang.module.ModuleDescriptor;
import java.lang.module.ModuleFinder;
import java.lang.module.ModuleReader;
import java.lang.module.ModuleReference;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.ServiceLoader;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.IntFunction;
import support.Elsewhere;
import support.Loader;

/** The boot layer, and access between modules defined at run time. */
public class Modules {
    public static void main(String[] args) throws Exception {
        once(() -> all(String.class.getModule(), java.sql.Date.class.getModule(), Modules.class.getModule().isNamed()));
        once(() -> all(java.sql.Date.class.getClassLoader().getName(), int[].class.getModule(),
            String.class.getPackage()));
        once(() -> all(Object.class.getModule().isExported("sun.nio.ch"), ModuleLayer.boot().modules().size()));
        once(() -> ServiceLoader.load(java.util.spi.ToolProvider.class).stream().map(it -> it.type().getName())
            .sorted().toList());
        once(() -> Object.class.getResource("Object.class"));

        ModuleDescriptor library =
            ModuleDescriptor.newModule("library").packages(Set.of("support")).version("1.2").build();
        ModuleDescriptor user = ModuleDescriptor.newModule("user").exports("modules").build();
        Configuration configuration = ModuleLayer.boot().configuration()
            .resolve(finder(library, user), ModuleFinder.of(), Set.of("library", "user"));
        Loader loader = Loader.copying("layer", "support.Elsewhere", "modules.");
        ModuleLayer.Controller controller =
            ModuleLayer.defineModules(configuration, List.of(ModuleLayer.boot()), name -> loader);
        Module libraryModule = controller.layer().findModule("library").orElseThrow();
        Module userModule = controller.layer().findModule("user").orElseThrow();
        IntFunction<?> caller = (IntFunction<?>) loader.create("modules.User");

        once(() -> all(caller.getClass().getModule(), loader.loadClass(Elsewhere.class.getName()).getModule()));
        hot(() -> caller.apply(0));
        controller.addReads(userModule, libraryModule);
        hot(() -> caller.apply(1));
        controller.addExports(libraryModule, "support", userModule);
        hot(() -> caller.apply(2));
        // A failed resolution stays failed.
        hot(() -> caller.apply(0));
        hot(() -> caller.apply(3));
        hot(() -> caller.apply(4));
        hot(() -> caller.apply(5));
        once(() -> loader.create("support.Elsewhere"));
        hot(() -> (String) (Object) caller);
        once(() -> thrown(() -> ModuleLayer.boot().defineModules(configuration, name -> loader)));
    }

    static ModuleFinder finder(ModuleDescriptor... descriptors) {
        Map<String, ModuleReference> references = new TreeMap<>();
        for (ModuleDescriptor descriptor : descriptors) {
            references.put(descriptor.name(), new ModuleReference(descriptor, null) {
                @Override
                public ModuleReader open() {
                    throw new UnsupportedOperationException();
                }
            });
        }
        return new ModuleFinder() {
            @Override
            public Optional<ModuleReference> find(String name) {
                return Optional.ofNullable(references.get(name));
            }

            @Override
            public Set<ModuleReference> findAll() {
                return Set.copyOf(references.values());
            }
        };
    }
}
