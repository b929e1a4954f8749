import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.security.PrivilegedExceptionAction;
import java.util.Base64;
import java.util.Collections;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import javax.security.auth.callback.*;
import javax.security.sasl.RealmCallback;
import javax.security.sasl.Sasl;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.api.GetTableRequest;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.thrift.protocol.TBinaryProtocol;
import org.apache.thrift.transport.*;

/**
 * Usage: PRINCIPAL KEYTAB. For each line "PORT SERVICE TOKEN QOP TABLE CLIENTS MILLISECONDS" of its input,
 * the clients read that table, or the partitions of "large", on a new connection each time and at least
 * once. A token of "-" means by ticket. It then prints the calls a second.
 */
public class SaslLoad {
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.set("hadoop.security.authentication", "kerberos");
    UserGroupInformation.setConfiguration(conf);
    UserGroupInformation user = UserGroupInformation.loginUserFromKeytabAndReturnUGI(args[0], args[1]);
    ExecutorService threads = Executors.newCachedThreadPool(Thread.ofPlatform().daemon().factory());
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] order = line.split(" ");
      long began = System.nanoTime();
      PrivilegedExceptionAction<Integer> loop = () -> {
        int calls = 0;
        do {
          read(order);
          calls++;
        } while (System.nanoTime() - began < Long.parseLong(order[6]) * 1_000_000);
        return calls;
      };
      Callable<Integer> client = () -> user.doAs(loop);
      int calls = 0;
      for (Future<Integer> each : threads.invokeAll(Collections.nCopies(Integer.parseInt(order[5]), client))) {
        calls += each.get();
      }
      System.out.println("rate " + calls * 1e9 / (System.nanoTime() - began));
    }
  }

  static void read(String[] order) throws Exception {
    TSocket socket = new TSocket("127.0.0.1", Integer.parseInt(order[0]));
    Map<String, String> terms = Map.of(Sasl.QOP, order[3], Sasl.SERVER_AUTH, "true");
    TTransport transport = order[2].equals("-")
        ? new TSaslClientTransport("GSSAPI", null, order[1], "localhost", terms, null, socket)
        : new TSaslClientTransport("DIGEST-MD5", null, null, "default", terms, answersOf(order[2]), socket);
    transport.open();
    ThriftHiveMetastore.Client client = new ThriftHiveMetastore.Client(new TBinaryProtocol(transport));
    if (order[4].equals("large")) client.get_partitions("bench", "large", (short) -1);
    else client.get_table_req(new GetTableRequest("bench", order[4]));
    transport.close();
  }

  static CallbackHandler answersOf(String text) throws Exception {
    Token<?> token = new Token<>();
    token.decodeFromUrlString(text);
    Base64.Encoder base64 = Base64.getEncoder();
    return questions -> {
      for (Callback question : questions) {
        if (question instanceof NameCallback name) name.setName(base64.encodeToString(token.getIdentifier()));
        if (question instanceof RealmCallback realm) realm.setText(realm.getDefaultText());
        if (question instanceof PasswordCallback password) {
          password.setPassword(base64.encodeToString(token.getPassword()).toCharArray());
        }
      }
    };
  }
}
