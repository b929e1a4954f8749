import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStoreClient;
import org.apache.hadoop.hive.metastore.api.*;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;

/**
 * Usage: URI SERVICE KRB5_CONF PRINCIPAL KEYTAB PROTECTION... With each protection, writes and reads by
 * ticket and then by a token for alice, with the client of any Hive release. Prints what it sees.
 */
public class KerberosTour {
  public static void main(String[] args) throws Exception {
    System.setProperty("java.security.krb5.conf", args[2]);
    for (String protection : Arrays.copyOfRange(args, 5, args.length)) {
      HiveConf conf = new HiveConf();
      conf.set("hadoop.security.authentication", "kerberos");
      conf.set("hadoop.rpc.protection", protection);
      conf.set("hive.metastore.uris", args[0]);
      conf.set("hive.metastore.sasl.enabled", "true");
      conf.set("hive.metastore.kerberos.principal", args[1]);
      conf.set("hive.metastore.connect.retries", "1");
      conf.set("hive.metastore.token.signature", "metastore");
      UserGroupInformation.setConfiguration(conf);
      UserGroupInformation.loginUserFromKeytab(args[3], args[4]);

      HiveMetaStoreClient byTicket = new HiveMetaStoreClient(conf);
      tour(byTicket, "ticket_" + protection);
      String text = byTicket.getDelegationToken("alice", "trino");
      Token<?> token = new Token<>();
      token.decodeFromUrlString(text);
      token.setService(new Text("metastore"));
      UserGroupInformation holder = UserGroupInformation.createRemoteUser("someone");
      holder.addToken(token);
      tour(holder.doAs((PrivilegedExceptionAction<HiveMetaStoreClient>) () -> new HiveMetaStoreClient(conf)),
          "token_" + protection);
      byTicket.cancelDelegationToken(text);
    }
  }

  /** The table is larger than a frame should be, and Java sends it in one. */
  static void tour(HiveMetaStoreClient client, String name) throws Exception {
    client.createDatabase(new Database(name, null, null, new HashMap<>()));
    StorageDescriptor storage = new StorageDescriptor();
    storage.setCols(new ArrayList<>(Arrays.asList(new FieldSchema("a", "int", null))));
    storage.setSerdeInfo(new SerDeInfo(null, "none", new HashMap<>()));
    Table table = new Table();
    table.setDbName(name);
    table.setTableName("t");
    table.setSd(storage);
    table.putToParameters("note", "x".repeat(300_000));
    client.createTable(table);
    for (int round = 0; round < 2; round++) {
      System.out.println("saw " + name + " " + client.getTable(name, "t").getParameters().get("note").length());
    }
  }
}
