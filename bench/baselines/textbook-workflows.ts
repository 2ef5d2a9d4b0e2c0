import { condition, defineSignal, proxyActivities, setHandler } from '@temporalio/workflow';

const { offer, accept, fill, grade, review, settle } = proxyActivities({ startToCloseTimeout: '1 minute' });

/** An activity for each of five steps, then a signal and an activity to settle. */
export async function textbookMission(key: string): Promise<void> {
  let isDue = false;
  setHandler(defineSignal('settle'), () => {
    isDue = true;
  });
  for (const step of [offer, accept, fill, grade, review]) await step(key);
  await condition(() => isDue);
  await settle(key);
}
