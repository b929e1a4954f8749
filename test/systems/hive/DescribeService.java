import java.lang.reflect.Method;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.thrift.TBase;
import org.apache.thrift.TEnum;
import org.apache.thrift.TFieldIdEnum;
import org.apache.thrift.meta_data.FieldMetaData;
import org.apache.thrift.meta_data.FieldValueMetaData;
import org.apache.thrift.meta_data.ListMetaData;
import org.apache.thrift.meta_data.StructMetaData;

/** Prints, as JSON, the fields of every call's arguments and result in the jars on the class path. */
public class DescribeService {
  static final Map<String, String> structs = new TreeMap<>();

  public static void main(String[] args) throws Exception {
    for (Method method : ThriftHiveMetastore.Iface.class.getMethods()) {
      for (Class<?> nested : method.getDeclaringClass().getEnclosingClass().getClasses()) {
        if (nested.getSimpleName().matches(method.getName() + "_(args|result)")) struct(nested);
      }
    }
    List<String> members = new ArrayList<>();
    structs.forEach((name, fields) -> members.add(quote(name) + ":" + fields));
    System.out.println("{" + String.join(",\n", members) + "}");
  }

  static String struct(Class<?> type) throws Exception {
    String name = type.getSimpleName();
    if (structs.putIfAbsent(name, "") != null) return quote(name);
    List<String> fields = new ArrayList<>();
    var metadata = (Map<?, ?>) type.getField("metaDataMap").get(null);
    for (var entry : metadata.entrySet()) {
      FieldMetaData field = (FieldMetaData) entry.getValue();
      short id = ((TFieldIdEnum) entry.getKey()).getThriftFieldId();
      String described =
          type.getSuperclass().getSimpleName().equals("TUnion")
              ? unionMember(field.valueMetaData)
              : describe(type.getDeclaredField(field.fieldName).getGenericType());
      fields.add("{\"id\":" + id + ",\"name\":" + quote(field.fieldName) + ",\"type\":" + described + "}");
    }
    structs.put(name, "[" + String.join(",", fields) + "]");
    return quote(name);
  }

  static String unionMember(FieldValueMetaData value) throws Exception {
    if (value instanceof StructMetaData member) return struct(member.structClass);
    if (value instanceof ListMetaData list) return "[\"list\"," + unionMember(list.elemMetaData) + "]";
    return quote(value.type == 2 ? "boolean" : "string");
  }

  /** From Java's types, as Thrift's metadata hides a struct that is declared after its first use. */
  static String describe(Type type) throws Exception {
    if (type instanceof ParameterizedType container) {
      List<String> parts = new ArrayList<>(List.of(describe(container.getRawType())));
      for (Type element : container.getActualTypeArguments()) parts.add(describe(element));
      return "[" + String.join(",", parts) + "]";
    }
    Class<?> plain = (Class<?>) type;
    if (TBase.class.isAssignableFrom(plain)) return struct(plain);
    if (TEnum.class.isAssignableFrom(plain) || plain == Integer.class) return quote("int");
    return quote(plain.getSimpleName().toLowerCase());
  }

  static String quote(String text) {
    return "\"" + text + "\"";
  }
}
