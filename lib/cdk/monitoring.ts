import { Stack } from 'aws-cdk-lib';
import { Alarm, TreatMissingData, type Dashboard } from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { contextRules, nodeRules, sourceRule, type AlarmsProps, type Rule } from './alarms';
import { addDashboard } from './dashboard';
import type { LanewayProps } from './props';

interface MonitoringProps extends AlarmsProps, Pick<LanewayProps, 'alarms' | 'dashboard' | 'alarmTopic'> {
  readonly logGroup: ILogGroup;
}

/** A context's alarms and its dashboard, unless its props turn them off. */
export class Monitoring extends Construct {
  /** Those in the context's own stack. */
  readonly alarms: Alarm[];
  readonly dashboard?: Dashboard;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: MonitoringProps,
  ) {
    super(scope, id);
    this.alarms = this.addAlarms(this, contextRules(props), props.resources.table.tableName);
    if (props.dashboard !== false) this.dashboard = addDashboard(this, { ...props, alarms: this.alarms });
  }

  /** Adds the alarms on a function that runs nodes. */
  watchNodes(scope: Construct, endpoint: string, fn: IFunction): Alarm[] {
    const alarms = this.addAlarms(scope, nodeRules(endpoint, fn), fn.functionName);
    // The dashboard cannot name an alarm in another stack, since that stack depends on this one.
    if (Stack.of(scope) === Stack.of(this)) this.alarms.push(...alarms);
    return alarms;
  }

  /** Adds the alarm on a source's queue. */
  watchSource(scope: Construct, name: string, queue: IQueue): Alarm[] {
    const alarms = this.addAlarms(scope, [sourceRule(this.props, name, queue)], this.props.resources.table.tableName);
    this.alarms.push(...alarms);
    return alarms;
  }

  private addAlarms(scope: Construct, rules: readonly Rule[], uniqueName: string): Alarm[] {
    const { config, alarms = true, alarmTopic } = this.props;
    return (alarms ? rules : []).map(({ id, says, ...rule }) => {
      const alarm = new Alarm(scope, id, {
        // The dashboard shows only the start of an alarm's name, so the part that tells alarms apart comes first.
        alarmName: `${id} ${uniqueName}`,
        alarmDescription: `Laneway ${config.name}: ${says}`,
        threshold: 1,
        evaluationPeriods: 1,
        treatMissingData: TreatMissingData.NOT_BREACHING,
        ...rule,
      });
      if (alarmTopic) {
        alarm.addAlarmAction(new SnsAction(alarmTopic));
        alarm.addOkAction(new SnsAction(alarmTopic));
      }
      return alarm;
    });
  }
}
