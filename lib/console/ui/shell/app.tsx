import { Compass, History, KeyRound, LayoutDashboard, Route as RouteIcon, TriangleAlert } from 'lucide-react';
import { useEffect, useMemo, useRef, useState, type ReactNode } from 'react';
import { Link, Route, Switch } from 'wouter';
import { usePathname } from 'wouter/use-browser-location';
import { AuditEntryScreen, AuditScreen } from '../audit/audit';
import { isProblem } from '../data/calls';
import { useRead } from '../data/reading';
import { SessionContext } from '../data/session';
import { FailureScreen } from '../failures/failure';
import { GroupsScreen, MessagesScreen } from '../failures/lists';
import { RedirectsScreen } from '../failures/redirects';
import { KeysScreen } from '../keys/keys';
import { OverviewScreen } from '../overview/overview';
import { OverlaysContext } from '../parts/change';
import { Empty, Loaded } from '../parts/states';
import { MoveScreen } from '../routes/move';
import { MovingScreen } from '../routes/moving';
import { RoutesScreen } from '../routes/routes';
import { Locked } from './locked';
import { TopBar } from './top-bar';
import { Tray, type Announcement } from './tray';

const SECTIONS = [
  ['/', 'Overview', LayoutDashboard],
  ['/failures', 'Failures', TriangleAlert],
  ['/keys', 'Keys', KeyRound],
  ['/routes', 'Routes', RouteIcon],
  ['/audit', 'Audit', History],
] as const;

export function App() {
  // It is read again now and then, which finds out that the console has been started anew with another token.
  const session = useRead('session', {}, { everyMs: 10_000 });
  if (isProblem(session.error, 'token')) return <Locked />;
  return (
    <Loaded reading={session.data ? { ...session, error: null } : session} what="the console">
      {(data) => (
        <SessionContext value={data}>
          <Frame />
        </SessionContext>
      )}
    </Loaded>
  );
}

function Frame() {
  const path = usePathname();
  const main = useRef<HTMLElement>(null);
  const [dialog, setDialog] = useState<ReactNode>(null);
  const [announcement, setAnnouncement] = useState<Announcement>();
  const overlays = useMemo(() => ({ setDialog, announce: (text: string) => setAnnouncement({ text }) }), []);

  // A new screen begins at its top, for the keyboard too.
  const shownPath = useRef(path);
  useEffect(() => {
    if (shownPath.current === path) return;
    shownPath.current = path;
    setDialog(null);
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);

  return (
    <OverlaysContext value={overlays}>
      <button type="button" className="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <TopBar>
        <nav aria-label="Screens">
          {SECTIONS.map(([href, title, Icon]) => (
            <Link key={href} href={href} aria-current={`/${path.split('/')[1]}` === href ? 'page' : undefined}>
              <Icon /> {title}
            </Link>
          ))}
        </nav>
      </TopBar>
      <main ref={main} tabIndex={-1}>
        <Switch>
          <Route path="/" component={OverviewScreen} />
          <Route path="/failures" component={GroupsScreen} />
          <Route path="/failures/messages" component={MessagesScreen} />
          <Route path="/failures/message" component={FailureScreen} />
          <Route path="/failures/redirects" component={RedirectsScreen} />
          <Route path="/keys" component={KeysScreen} />
          <Route path="/routes" component={RoutesScreen} />
          <Route path="/routes/move" component={MoveScreen} />
          <Route path="/routes/moving" component={MovingScreen} />
          <Route path="/audit" component={AuditScreen} />
          <Route path="/audit/entry" component={AuditEntryScreen} />
          <Route>
            <Empty icon={Compass} title="There is no such screen">
              <Link href="/">Go to the overview</Link>
            </Empty>
          </Route>
        </Switch>
      </main>
      {dialog}
      <Tray announcement={announcement} />
    </OverlaysContext>
  );
}
