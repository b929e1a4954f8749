import java.io.File;
import java.lang.annotation.Annotation;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;

/**
 * Usage: TRINO_HOME PLUGIN... Prints each property that those plugins declare, and after it the
 * property's present name if it is an older one.
 */
public class ListProperties {
  static final String PACKAGE = "io.airlift.configuration.";

  public static void main(String[] args) throws Exception {
    for (int index = 1; index < args.length; index++) {
      List<File> jars = jarsIn(new File(args[0], "plugin/" + args[index]));
      List<URL> urls = new ArrayList<>();
      for (File jar : jars) urls.add(jar.toURI().toURL());
      for (File jar : jarsIn(new File(args[0], "lib"))) urls.add(jar.toURI().toURL());
      ClassLoader loader = new URLClassLoader(urls.toArray(new URL[0]));
      for (File jar : jars) if (jar.getName().matches(".*(trino|airlift).*")) scan(jar, loader);
    }
  }

  static List<File> jarsIn(File folder) {
    List<File> jars = new ArrayList<>();
    for (File file : folder.listFiles()) {
      if (file.isDirectory()) jars.addAll(jarsIn(file));
      else jars.add(file);
    }
    return jars;
  }

  static void scan(File file, ClassLoader loader) throws Exception {
    try (JarFile jar = new JarFile(file)) {
      for (JarEntry entry : Collections.list(jar.entries())) {
        if (!entry.getName().matches("io/trino/.*Config\\w*\\.class")) continue;
        String code = new String(jar.getInputStream(entry).readAllBytes(), StandardCharsets.ISO_8859_1);
        if (!code.contains("io/airlift/configuration/Config;")) continue;
        String name = entry.getName().replace(".class", "").replace('/', '.');
        for (Method method : Class.forName(name, false, loader).getMethods()) {
          List<String> present = valuesOf(method, "Config");
          for (String key : present) System.out.println(key);
          for (String key : valuesOf(method, "LegacyConfig")) {
            System.out.println(key + (present.isEmpty() ? "" : " " + present.get(0)));
          }
        }
      }
    }
  }

  static List<String> valuesOf(AnnotatedElement element, String kind) throws Exception {
    for (Annotation annotation : element.getAnnotations()) {
      if (!annotation.annotationType().getName().equals(PACKAGE + kind)) continue;
      Object value = annotation.annotationType().getMethod("value").invoke(annotation);
      return value instanceof String[] several ? List.of(several) : List.of((String) value);
    }
    return List.of();
  }
}
