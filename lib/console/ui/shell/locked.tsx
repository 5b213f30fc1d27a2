import { Lock } from 'lucide-react';
import { adoptToken } from '../data/token';
import { Form, Input } from '../parts/fields';
import { Empty } from '../parts/states';

/** Pasting the link here keeps the view that was asked for. */
export function Locked() {
  return (
    <main className="locked">
      <div className="card">
        <Empty icon={Lock} title="Access denied: this browser has no token for this console">
          Each launch has a new token. Open the link that <code>laneway console</code> printed, or paste it here.
        </Empty>
        <Form className="stack padded" onValues={(value) => adoptToken(value('link')) && location.reload()}>
          <Input label="The console's link" name="link" required pattern=".*#token=.+" title="It ends in #token=…" />
          <button className="primary">Open</button>
        </Form>
      </div>
    </main>
  );
}
