import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.MetaStorePreEventListener;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.events.PreEventContext;
import org.apache.hadoop.security.UserGroupInformation;

/** A pre-event listener that refuses the user "eve" whatever the metastore asks it about. */
public class RefuseEve extends MetaStorePreEventListener {
  public RefuseEve(Configuration configuration) {
    super(configuration);
  }

  static boolean isEve() {
    try {
      return UserGroupInformation.getCurrentUser().getShortUserName().equals("eve");
    } catch (java.io.IOException error) {
      throw new IllegalStateException(error);
    }
  }

  @Override
  public void onEvent(PreEventContext context) throws MetaException {
    if (isEve()) throw new MetaException("eve may not " + context.getEventType());
  }
}
