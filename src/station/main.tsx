import './styles/base.css';
import './styles/layout.css';
import './styles/components.css';
import './styles/queue.css';
import './styles/mission.css';
import './styles/charts.css';
import { createRoot } from 'react-dom/client';
import { listenForLoginLinks } from './api/session.ts';
import { App } from './app.tsx';

listenForLoginLinks();

const rootElement = document.getElementById('station');
if (rootElement) createRoot(rootElement).render(<App />);
