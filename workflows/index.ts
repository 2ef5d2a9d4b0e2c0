export { endOfDay } from './end-of-day.ts';
export { landing } from './landing.ts';
export { mission } from './mission.ts';
