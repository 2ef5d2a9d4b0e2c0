import { useLocation } from 'wouter';
import type { ResponseBody } from '../../../contract/schemas.ts';
import { connectionStore } from '../../api/event-stream.ts';
import { signOut } from '../../api/session.ts';
import { Brand } from './brand.tsx';
import { ThemeSelect } from './theme-select.tsx';

const TABS = {
  '': 'Breaks',
  blotter: 'Blotter',
  pages: 'Pages',
  harness: 'Harness',
  spend: 'Spend',
  rooms: 'Rooms',
  offer: 'Offer',
};

export function AppHeader({ deployment }: { deployment?: ResponseBody<'desk'> }) {
  const [path] = useLocation();
  const [, screen] = path.split('/');
  const connectionState = connectionStore.useValue();
  const activeTab = screen === 'missions' ? 'blotter' : screen;
  return (
    <header className="app-header">
      <Brand />
      <nav aria-label="Screens">
        {Object.entries(TABS).map(([name, label]) => (
          <a key={name} href={`#/${name}`} aria-current={name === activeTab ? 'page' : undefined}>
            {label}
          </a>
        ))}
      </nav>
      <div className="account">
        <span className={`connection ${connectionState}`} role="status">
          {connectionState}
        </span>
        {deployment && (
          <span className="identity">
            {deployment.role} · {deployment.team}
          </span>
        )}
        <ThemeSelect />
        <button type="button" className="subtle" onClick={signOut}>
          Sign out
        </button>
      </div>
    </header>
  );
}
