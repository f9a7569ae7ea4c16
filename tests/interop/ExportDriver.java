import java.io.*;
import java.lang.reflect.*;
import java.math.*;
import java.net.*;
import java.time.*;
import java.util.*;
import java.util.stream.*;

/**
 * Compiles exported classes and calls their methods for export_runners.py, so that all tests
 * share one JVM. A request is a line of words, and its answer is a line of JSON.
 */
public class ExportDriver {
    private static final Map<String, ClassLoader> LOADERS = new HashMap<>();

    public static void main(String[] arguments) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            Iterator<String> words = Arrays.asList(line.split(" ", -1)).iterator();
            System.out.println(json(words.next().equals("compile") ? compile(text(words)) : call(words)));
        }
    }

    private static String compile(String path) {
        ByteArrayOutputStream messages = new ByteArrayOutputStream();
        javax.tools.ToolProvider.getSystemJavaCompiler()
            .run(null, messages, messages, "--release", "8", "-Xlint:all,-options", "-encoding", "ascii", path);
        return messages.toString();
    }

    /** Calls one method for each list of arguments, from several threads at once. */
    private static Object call(Iterator<String> words) throws Exception {
        String folder = text(words);
        if (!LOADERS.containsKey(folder)) {
            LOADERS.put(folder, new URLClassLoader(new URL[] {new File(folder).toURI().toURL()}, null));
        }
        Class<?> scorer = LOADERS.get(folder).loadClass(text(words));
        String name = text(words);
        List<?> calls = (List<?>) value(words);
        return calls.parallelStream().map(each -> invoke(scorer, name, ((List<?>) each).toArray()))
            .collect(Collectors.toList());
    }

    private static Object invoke(Class<?> scorer, String name, Object[] arguments) {
        for (Method method : scorer.getMethods()) {
            if (!method.getName().equals(name)) continue;
            try {
                method.setAccessible(true);
                return method.invoke(null, arguments);
            } catch (IllegalArgumentException | IllegalAccessException otherOverload) {
                continue;
            } catch (InvocationTargetException error) {
                return error.getCause();
            }
        }
        return new NoSuchMethodException(name);
    }

    private static String text(Iterator<String> words) {
        String hex = words.next();
        char[] characters = new char[hex.length() / 4];
        for (int i = 0; i < characters.length; i++) {
            characters[i] = (char) Integer.parseInt(hex.substring(4 * i, 4 * i + 4), 16);
        }
        return new String(characters);
    }

    private static Object value(Iterator<String> words) {
        String type = words.next();
        switch (type) {
            case "null": return null;
            case "String": return text(words);
            case "Boolean": return Boolean.valueOf(words.next());
            case "Integer": return Integer.valueOf(words.next());
            case "Long": return Long.valueOf(words.next());
            case "BigInteger": return new BigInteger(words.next());
            case "BigDecimal": return new BigDecimal(words.next());
            case "Double": return Double.longBitsToDouble(Long.parseLong(words.next()));
            case "Float": return (float) Double.longBitsToDouble(Long.parseLong(words.next()));
            case "LocalDate": return LocalDate.parse(words.next());
            case "LocalTime": return LocalTime.parse(words.next());
            case "LocalDateTime": return LocalDateTime.parse(words.next());
            case "OffsetDateTime": return OffsetDateTime.parse(words.next());
            case "ZonedDateTime": return ZonedDateTime.parse(words.next());
            case "Instant": return Instant.parse(words.next());
            case "Duration": return Duration.parse(words.next());
            case "Date": return Date.from(Instant.parse(words.next()));
            case "Calendar": return GregorianCalendar.from(ZonedDateTime.parse(words.next()));
            case "Timestamp": return java.sql.Timestamp.from(Instant.parse(words.next()));
            case "SqlDate": return java.sql.Date.valueOf(words.next());
            default: break;
        }
        List<Object> items = new ArrayList<>();
        for (int count = Integer.parseInt(words.next()); count > 0; count--) items.add(value(words));
        if (type.equals("List")) return items;
        if (type.equals("double[]")) return items.stream().mapToDouble(each -> (Double) each).toArray();
        Map<Object, Object> map = new HashMap<>();
        for (int i = 0; i < items.size(); i += 2) map.put(items.get(i), items.get(i + 1));
        return map;
    }

    private static String json(Object value) {
        if (value instanceof Throwable) return "{\"error\": " + json(value.toString()) + "}";
        if (value instanceof Map) {
            return json(((Map<?, ?>) value).entrySet().stream().map(e -> Arrays.asList(e.getKey(), e.getValue())).toArray());
        }
        if (value instanceof Collection) return json(((Collection<?>) value).toArray());
        if (value instanceof String) {
            return ((String) value).chars().mapToObj(unit -> "\\u" + Integer.toHexString(0x10000 + unit).substring(1))
                .collect(Collectors.joining("", "\"", "\""));
        }
        if (!value.getClass().isArray()) return value.toString();
        return IntStream.range(0, Array.getLength(value)).mapToObj(i -> json(Array.get(value, i)))
            .collect(Collectors.joining(",", "[", "]"));
    }
}
